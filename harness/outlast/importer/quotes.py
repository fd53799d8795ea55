"""For each call of a log, the earlier results that it quotes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from outlast.context.clues import Clue, Copied
from outlast.importer.sizes import kept_by
from outlast.logs.transcript import Compacted, Event, ModelCall, ToolUse, Transcript
from outlast.scenario.steps import Part
from outlast.wire.messages import compact_json

_MOST_CARRIERS = 8


class Quoted(NamedTuple):
    holder: ModelCall | ToolUse
    part: Part


Carriers = tuple[Quoted, ...]
"""The places that hold a clue. The first is the newest result."""


class _Places(NamedTuple):
    result: Quoted
    newest: Carriers

    def carriers(self) -> Carriers:
        return tuple(dict.fromkeys((self.result, *self.newest)))


def quotes(transcript: Transcript, *, sends_reasoning: bool) -> dict[ModelCall, list[Carriers]]:
    written, holds = _clues(transcript)
    known = _Known(holds, sends_reasoning)
    found: dict[ModelCall, list[Carriers]] = {}
    held: list[Event] = []
    for event in transcript.events:
        arrived: list[Event] = [event]
        if isinstance(event, Compacted):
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
    results = [isinstance(each, Quoted) and each.part == "result" for each in texts]
    copied = Copied([text for _, text in writings], [*texts.values()], results).without_twins()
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
    order: dict[Quoted, int] = field(default_factory=dict)

    def learn(self, event: Event) -> None:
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


def _parts(reply: ModelCall) -> Iterator[tuple[Quoted, str]]:
    yield Quoted(reply, "reasoning"), reply.reasoning
    yield Quoted(reply, "reply"), reply.text
    yield from ((Quoted(call, "arguments"), call.argument_text) for call in reply.calls)
    yield from ((Quoted(call, "result"), call.result) for call in reply.calls)


def _fewest(used: set[Carriers], order: dict[Quoted, int]) -> list[Carriers]:
    """A set that holds all of another is met whenever that one is."""
    kept: list[Carriers] = []
    for carriers in sorted(used, key=lambda each: (len(each), [*map(order.__getitem__, each)])):
        if not any(set(smaller) <= set(carriers) for smaller in kept):
            kept.append(carriers)
    return kept
