"""From a trial's script to a timeline for each of its conversations."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from outlast.bench.context.items import Command, FileEdit, FileRead, Item, Reminder, Reply, ToolCall
from outlast.bench.context.render import assistant_message, groups
from outlast.bench.hindsight.size_estimator import SizeEstimator, TrialConditions
from outlast.bench.hindsight.timeline import Demand, Piece, Timeline, name_of
from outlast.bench.scenario.script import Round
from outlast.bench.scenario.steps import NeededFile, Quote, ScriptStep

_BY_CHANCE = 20  # characters; a shorter output may well stand somewhere else in the prompt
_CLOSERS = 8  # how many of the newest results may be chosen to end a prompt


def read_script(rounds: Iterable[Round], terms: TrialConditions) -> dict[str, Timeline]:
    gauge, readers = SizeEstimator(terms), dict[str, _Reader]()
    for launched in rounds:
        gauge.next_round(max(step.idle for step in launched.steps))
        for step in launched.steps:
            if step.conversation not in readers:
                readers[step.conversation] = _Reader(gauge)
            readers[step.conversation].read(step)
    return {name: reader.timeline for name, reader in readers.items()}


class _Reader:
    def __init__(self, gauge: SizeEstimator) -> None:
        self.timeline = Timeline(gauge.terms.inline, gauge.terms.refetch_tokens)
        self._gauge = gauge
        self._pieces: dict[Hashable, Piece] = {}
        self._unexpired: list[Piece] = []
        self._reasoning: dict[int, Piece] = {}
        self._places = 0
        self._results: Sequence[Item] = ()
        self._said: int = 0
        """A hash of the messages so far that every schedule sends."""
        self._closers: list[Piece] | None = None
        """The results since the assistant spoke, unless the user has spoken since."""
        self._families: defaultdict[str | int, set[Hashable]] = defaultdict(set)
        """Those of the reads of each path, and of each text's hash."""

    @property
    def _call(self) -> int:
        return len(self.timeline.moments)

    def read(self, step: ScriptStep) -> None:
        self._arrive(self._results, step, written=True)
        for compaction in step.compactions:
            self._expire_before(compaction.keep_from_step)
            self._said = 0
            self._arrive([compaction.summary], step)
        if step.drops_reasoning:
            for piece in self._reasoning.values():
                piece.expires = min(piece.expires, self._call)
            self._reasoning = {}
        self._arrive(step.arrives, step)
        moment = self._gauge.moment(step)
        spare = self._gauge.lasting(step) - moment.opening
        for piece in self._unexpired if spare > 0 and not self._call else ():
            piece.lasting = max(0, min(spare, piece.least))
            spare -= piece.least
        for need in step.needs:
            self._need(need, step)
        for use in step.uses:
            self._use(use, step)
        for item in step.essentials:
            self._essential(item)
        # A prompt may not end with the assistant's own words.
        if closers := [p for p in (self._closers or ())[-_CLOSERS:] if p.expires > self._call]:
            self.timeline.choices.append((self._call, closers))
        self.timeline.moments.append(moment)
        self._results = step.results

    def _arrive(self, items: Sequence[Item], step: ScriptStep, *, written: bool = False) -> None:
        for group in groups(items, self.timeline.inline):
            start, leader = self._places, group[0]
            is_led = not isinstance(leader, ToolCall)
            # Where any prefix hits, what is left of a message stays cached.
            any_prefix = self._gauge.terms.provider_at(step).cache.rule == "block"
            for item in group:
                if item is not leader and any_prefix and (self.timeline.inline or not written):
                    start = self._places
                piece = self._piece(item, step, start, written=written)
                if item is not leader or (len(group) > 1 and not is_led):
                    piece.least = max(0, piece.least - self._gauge.framing(item))
                if item is not leader and is_led:
                    piece.size = piece.least + 1
                self._file(item, piece)
                if item is leader and is_led and any_prefix:
                    start = self._places

    def _piece(self, item: Item, step: ScriptStep, anchor: int, *, written: bool = False) -> Piece:
        size, echo = self._gauge.item(item, self._said, step, written=written)
        piece = Piece(name_of(item), self._places, anchor, item.step, self._call, size, size, echo)
        piece.text = hash(item.text)
        self._places += 1
        self._unexpired.append(piece)
        return piece

    def _file(self, item: Item, piece: Piece) -> None:
        if not isinstance(item, ToolCall | Reminder):
            self.timeline.compulsory.append(piece)
            self._said = hash((self._said, item.text))
            self._closers = [] if isinstance(item, Reply) else None
            if isinstance(item, Reply) and item.reasoning:
                self._part_reasoning(item, piece)
            return
        self._pieces[piece.name] = piece
        self.timeline.copies[_family(item)].append(piece)
        if self._closers is not None:
            self._closers.append(piece)
        if isinstance(item, FileRead):
            piece.version = item.version
            self._families[item.path].add(_family(item))
            self._families[piece.text].add(_family(item))
        elif isinstance(item, FileEdit):
            edited = zip(item.paths, item.versions, strict=True)
            self.timeline.edits |= dict.fromkeys(edited, piece)

    def _part_reasoning(self, reply: Reply, piece: Piece) -> None:
        """The script may drop it, and leave the reply."""
        size = min(piece.least, self._gauge.reasoning(reply))
        echo = min(size, piece.echo)
        reasoning = replace(piece, place=self._places, size=size, least=size, echo=echo)
        piece.size = piece.least = piece.size - size
        piece.echo -= echo
        self._places += 1
        self._reasoning[reply.step] = reasoning
        self._unexpired.append(reasoning)
        self.timeline.compulsory.append(reasoning)

    def _expire_before(self, step: int) -> None:
        for piece in self._unexpired:
            if piece.step < step:
                piece.expires = min(piece.expires, self._call)
        self._unexpired = [piece for piece in self._unexpired if piece.step >= step]

    def _need(self, need: NeededFile, step: ScriptStep) -> None:
        read, family = need.reads[-1], _family(need.reads[-1])
        demand = self._fetchable(need.fresh, step)
        demand = demand._replace(path=read.path, version=need.fresh.version)
        self.timeline.wanted[family].append(demand)
        # A file's text may also be held as part of another read.
        alike = self._families[read.path] | self._families[hash(read.text)]
        if len(need.reads) == 1 and (read.recorded or (len(alike) == 1 and need.fresh.text)):
            self.timeline.certain[family].append(demand)

    def _use(self, use: Quote, step: ScriptStep) -> None:
        for item, part in use.carriers:
            if part == "reply" or (part == "reasoning" and item.step in self._reasoning):
                return
        calls = [item for item, _ in use.carriers if isinstance(item, ToolCall)]
        pieces = [self._pieces[name_of(call)] for call in calls]
        if held := [piece for piece in dict.fromkeys(pieces) if piece.expires > self._call]:
            self.timeline.choices.append((self._call, held))
        source = use.source
        unchanging = isinstance(source, Command) or getattr(source, "recorded", False)
        if unchanging and all(_family(call) == _family(source) for call in calls):
            self.timeline.certain[_family(source)].append(self._fetchable(source, step))

    def _fetchable(self, call: ToolCall, step: ScriptStep) -> Demand:
        newest = self._pieces[call.id]
        version = step.versions.get(call.path, 0) if isinstance(call, FileRead) else 0
        if newest.arrival == self._call and newest.version == version:
            return Demand(self._call, newest)
        again = replace(call, id=f"again_{step.number}")
        fetch = self._piece(again, step, self._places, written=not self.timeline.inline)
        fetch.name = call.view if isinstance(call, FileRead) else None
        fetch.step, fetch.version = step.number, version
        fetch.least = max(0, fetch.least - self._gauge.framing(call))
        output = self._gauge.counter.output(assistant_message([call]))
        return Demand(self._call, newest, fetch, output)

    def _essential(self, item: Item) -> None:
        if not isinstance(item, Command | Reminder):
            return
        demand = Demand(self._call, self._pieces[name_of(item)])
        if demand.newest.expires <= self._call:
            return
        if isinstance(item, Reminder):
            self.timeline.wanted[_family(item)].append(demand)
        else:
            self.timeline.choices.append((self._call, [demand.newest]))
        if len(item.text) >= _BY_CHANCE:
            self.timeline.certain[_family(item)].append(demand)


def _family(item: Item) -> Hashable:
    if isinstance(item, FileRead):
        return item.view, hash(item.text) if item.recorded else None
    return item.id if isinstance(item, FileEdit) else hash(item.text)
