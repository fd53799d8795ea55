"""Finds the earlier tool results that each call of a log quotes.

The evidence is a clue (see `quote_matching`) that first appeared in a tool result and that the
model later wrote. The model could have read it in that result or in any later text that repeats
it, so each quote has several possible sources. They become the step's `uses` in the scenario.
"""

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

_MAX_RECENT_SOURCES = 8


class LoggedQuoteSource(NamedTuple):
    """One text in a log that can be quoted: a part of a model call or of a tool call."""

    holder: ModelCall | ToolUse
    part: QuotedPart


QuoteSources = tuple[LoggedQuoteSource, ...]
"""The places that hold a clue. The first is the newest result."""


class _Places(NamedTuple):
    """Where a clue appears: the newest result that holds it, and the newest texts of any kind."""

    result: LoggedQuoteSource
    newest: QuoteSources

    def sources(self) -> QuoteSources:
        return tuple(dict.fromkeys((self.result, *self.newest)))


def find_quotes(
    transcript: Transcript, *, sends_reasoning: bool
) -> dict[ModelCall, list[QuoteSources]]:
    """Return each call's quotes. For each quote, any one of its sources is enough."""
    written, clues_in = _clues(transcript)
    tracker = _ClueTracker(clues_in, sends_reasoning)
    quotes: dict[ModelCall, list[QuoteSources]] = {}
    history: list[TranscriptEvent] = []
    for event in transcript.events:
        added: list[TranscriptEvent] = [event]
        if isinstance(event, LoggedCompaction):
            added += kept_by(event, history)
            history = []
            tracker.places.clear()
        elif isinstance(event, ModelCall):
            used = {tracker.places[clue] for clue in written[event] if clue in tracker.places}
            quotes[event] = _without_supersets({places.sources() for places in used}, tracker.order)
        for entry in added:
            tracker.add(entry)
        history += added
    return quotes


def _clues(transcript: Transcript) -> tuple[dict[ModelCall, set[Clue]], dict[object, set[Clue]]]:
    """Return the clues that each call writes, and those that each text holds.

    Only clues that first appeared in a tool result are included.
    """
    opening = "\n".join([*transcript.system, compact_json(transcript.tools)])
    texts: dict[object, str] = {transcript: opening}
    for event in transcript.events:
        texts.update(_parts(event) if isinstance(event, ModelCall) else [(event, event.text)])
    outputs = [
        (reply, text)
        for reply in transcript.replies
        for text in (reply.text, *(call.argument_text for call in reply.calls))
    ]
    results = [isinstance(key, LoggedQuoteSource) and key.part == "result" for key in texts]
    matches = QuoteIndex([text for _, text in outputs], [*texts.values()], results).without_twins()
    by_index = matches.by_holder()
    written: dict[ModelCall, set[Clue]] = defaultdict(set)
    for index, clues in matches.by_writer().items():
        written[outputs[index][0]] |= clues
    return written, {key: by_index[index] for index, key in enumerate(texts)}


@dataclass
class _ClueTracker:
    """Tracks which texts in the history hold each clue."""

    clues_in: dict[object, set[Clue]]
    sends_reasoning: bool
    exempt: set[Clue] = field(default_factory=set)
    """Clues that need no result: a message or summary gave them, or the model wrote them first."""
    places: dict[Clue, _Places] = field(default_factory=dict)
    order: dict[LoggedQuoteSource, int] = field(default_factory=dict)

    def add(self, event: TranscriptEvent) -> None:
        """Record the clues of an event that enters the history."""
        if not isinstance(event, ModelCall):
            self.exempt |= self.clues_in[event]
            for clue in self.clues_in[event] & self.places.keys():
                del self.places[clue]
            return
        for source, _ in _parts(event):
            self.order.setdefault(source, len(self.order))
            is_sent = source.part != "reasoning" or (
                self.sends_reasoning and event.reasoning_tokens is None
            )
            for clue in self.clues_in[source] - self.exempt:
                before = self.places.get(clue)
                newest = (
                    (source, *before.newest[: _MAX_RECENT_SOURCES - 1]) if before else (source,)
                )
                if source.part == "result":
                    self.places[clue] = _Places(source, newest)
                elif before is None:
                    self.exempt.add(clue)
                elif is_sent:
                    self.places[clue] = _Places(before.result, newest)


def _parts(reply: ModelCall) -> Iterator[tuple[LoggedQuoteSource, str]]:
    yield LoggedQuoteSource(reply, "reasoning"), reply.reasoning
    yield LoggedQuoteSource(reply, "reply"), reply.text
    yield from ((LoggedQuoteSource(call, "arguments"), call.argument_text) for call in reply.calls)
    yield from ((LoggedQuoteSource(call, "result"), call.result) for call in reply.calls)


def _without_supersets(
    used: set[QuoteSources], order: dict[LoggedQuoteSource, int]
) -> list[QuoteSources]:
    """Drop each set of sources that contains another, as it is met whenever that one is."""
    kept: list[QuoteSources] = []
    by_size = sorted(used, key=lambda group: (len(group), [order[source] for source in group]))
    for sources in by_size:
        if not any(set(smaller) <= set(sources) for smaller in kept):
            kept.append(sources)
    return kept
