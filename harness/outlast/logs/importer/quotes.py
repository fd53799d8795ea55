"""For each call of a log, the earlier results that it quotes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from outlast.bench.audit.quote_matching import Clue, QuoteIndex
from outlast.bench.scenario.steps import QuotedPart
from outlast.llm.prompt.messages import compact_json
from outlast.logs.importer.sizes import kept_by
from outlast.logs.sessions.transcript import (
    LoggedCompaction,
    ModelCall,
    ToolUse,
    Transcript,
    TranscriptEvent,
)

_MOST_CARRIERS = 8


class LoggedQuoteSource(NamedTuple):
    holder: ModelCall | ToolUse
    part: QuotedPart


QuoteSources = tuple[LoggedQuoteSource, ...]
"""The places that hold a clue. The first is the newest result."""


class _Places(NamedTuple):
    result: LoggedQuoteSource
    newest: QuoteSources

    def carriers(self) -> QuoteSources:
        return tuple(dict.fromkeys((self.result, *self.newest)))


def quotes(transcript: Transcript, *, sends_reasoning: bool) -> dict[ModelCall, list[QuoteSources]]:
    written, holds = _clues(transcript)
    known = _Known(holds, sends_reasoning)
    found: dict[ModelCall, list[QuoteSources]] = {}
    held: list[TranscriptEvent] = []
    for event in transcript.events:
        arrived: list[TranscriptEvent] = [event]
        if isinstance(event, LoggedCompaction):
            arrived, held = [event, *kept_by(event, held)], []
            known.places.clear()
        elif isinstance(event, ModelCall):
            used = {*filter(None, map(known.places.get, written[event]))}
            found[event] = _fewest({each.carriers() for each in used}, known.order)
        for each in arrived:
            known.learn(each)
        held += arrived
    return found


def _clues(transcript: Transcript) -> tuple[dict[ModelCall, set[Clue]], dict[object, set[Clue]]]:
    """Of those that a result was the first to hold: what each call writes, and each text holds."""
    opening = "\n".join([*transcript.system, compact_json(transcript.tools)])
    texts: dict[object, str] = {transcript: opening}
    for event in transcript.events:
        texts.update(_parts(event) if isinstance(event, ModelCall) else [(event, event.text)])
    writings = [
        (reply, text)
        for reply in transcript.replies
        for text in (reply.text, *(call.argument_text for call in reply.calls))
    ]
    results = [isinstance(each, LoggedQuoteSource) and each.part == "result" for each in texts]
    copied = QuoteIndex([text for _, text in writings], [*texts.values()], results).without_twins()
    holds = copied.by_holder()
    written: dict[ModelCall, set[Clue]] = defaultdict(set)
    for at, clues in copied.by_writer().items():
        written[writings[at][0]] |= clues
    return written, {each: holds[at] for at, each in enumerate(texts)}


@dataclass
class _Known:
    """Where each clue stands in the history."""

    holds: dict[object, set[Clue]]
    sends_reasoning: bool
    stated: set[Clue] = field(default_factory=set)
    """Those that someone has stated, or that the agent wrote with no result to take them from."""
    places: dict[Clue, _Places] = field(default_factory=dict)
    order: dict[LoggedQuoteSource, int] = field(default_factory=dict)

    def learn(self, event: TranscriptEvent) -> None:
        if not isinstance(event, ModelCall):
            self.stated |= self.holds[event]
            for clue in self.holds[event] & self.places.keys():
                del self.places[clue]
            return
        for quoted, _ in _parts(event):
            self.order.setdefault(quoted, len(self.order))
            is_sent = quoted.part != "reasoning" or (
                self.sends_reasoning and event.reasoning_tokens is None
            )
            for clue in self.holds[quoted] - self.stated:
                before = self.places.get(clue)
                newest = (quoted, *before.newest[: _MOST_CARRIERS - 1]) if before else (quoted,)
                if quoted.part == "result":
                    self.places[clue] = _Places(quoted, newest)
                elif before is None:
                    self.stated.add(clue)
                elif is_sent:
                    self.places[clue] = _Places(before.result, newest)


def _parts(reply: ModelCall) -> Iterator[tuple[LoggedQuoteSource, str]]:
    yield LoggedQuoteSource(reply, "reasoning"), reply.reasoning
    yield LoggedQuoteSource(reply, "reply"), reply.text
    yield from ((LoggedQuoteSource(call, "arguments"), call.argument_text) for call in reply.calls)
    yield from ((LoggedQuoteSource(call, "result"), call.result) for call in reply.calls)


def _fewest(used: set[QuoteSources], order: dict[LoggedQuoteSource, int]) -> list[QuoteSources]:
    """A set that holds all of another is met whenever that one is."""
    kept: list[QuoteSources] = []
    for carriers in sorted(used, key=lambda each: (len(each), [*map(order.__getitem__, each)])):
        if not any(set(smaller) <= set(carriers) for smaller in kept):
            kept.append(carriers)
    return kept
