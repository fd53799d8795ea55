"""For each call of a log, the earlier results that it quotes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from outlast.context.clues import Clue, Sought, clues_written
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
    written = {reply: _written(reply) for reply in transcript.replies}
    known = _Known(Sought(set().union(*written.values())), sends_reasoning)
    known.state("\n".join([*transcript.system, compact_json(transcript.tools)]))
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


@dataclass
class _Known:
    """Where each clue that the agent will write stands, if a result was the first to hold it."""

    open: Sought
    """Those that nobody has stated, and that the agent did not write first."""
    sends_reasoning: bool
    places: dict[Clue, _Places] = field(default_factory=dict)
    order: dict[Quoted, int] = field(default_factory=dict)

    def state(self, text: str) -> None:
        stated = self.open.among(text)
        self.open.clues -= stated
        for clue in stated & self.places.keys():
            del self.places[clue]

    def learn(self, event: Event) -> None:
        if not isinstance(event, ModelCall):
            self.state(event.text)
            return
        for quoted, text in _parts(event):
            self.order.setdefault(quoted, len(self.order))
            is_sent = quoted.part != "reasoning" or (
                self.sends_reasoning and event.reasoning_tokens is None
            )
            found = self.open.among(text) if text else set()
            if quoted.part == "result":
                for clue in found:
                    newest = self.places[clue].newest if clue in self.places else ()
                    self.places[clue] = _Places(quoted, (quoted, *newest[: _MOST_CARRIERS - 1]))
                continue
            copied = found & self.places.keys()
            self.open.clues -= found - copied
            for clue in copied if is_sent else ():
                result, newest = self.places[clue]
                self.places[clue] = _Places(result, (quoted, *newest[: _MOST_CARRIERS - 1]))


def _parts(reply: ModelCall) -> Iterator[tuple[Quoted, str]]:
    yield Quoted(reply, "reasoning"), reply.reasoning
    yield Quoted(reply, "reply"), reply.text
    yield from ((Quoted(call, "arguments"), call.argument_text) for call in reply.calls)
    yield from ((Quoted(call, "result"), call.result) for call in reply.calls)


def _written(reply: ModelCall) -> set[Clue]:
    return clues_written(reply.text).union(*(clues_written(c.argument_text) for c in reply.calls))


def _fewest(used: set[Carriers], order: dict[Quoted, int]) -> list[Carriers]:
    """A set that holds all of another is met whenever that one is."""
    kept: list[Carriers] = []
    for carriers in sorted(used, key=lambda each: (len(each), [*map(order.__getitem__, each)])):
        if not any(set(smaller) <= set(carriers) for smaller in kept):
            kept.append(carriers)
    return kept
