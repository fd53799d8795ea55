"""Reads a trial's script into a timeline for each of its conversations.

A need goes into a timeline in up to two forms. Our schedule must meet it, so it is a planned demand
or a set of alternatives. It is also an unavoidable demand, which counts towards the bound, only if
no piece outside its family could meet it.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from outlast.bench.context.items import Command, FileEdit, FileRead, Item, Reminder, Reply, ToolCall
from outlast.bench.context.render import assistant_message, groups
from outlast.bench.hindsight.size_estimator import SizeEstimator, TrialConditions
from outlast.bench.hindsight.timeline import Demand, Piece, Timeline, key_of
from outlast.bench.scenario.script import Round
from outlast.bench.scenario.steps import NeededFile, Quote, ScriptStep

# An output of fewer characters may by chance stand somewhere else in the prompt.
_MIN_DISTINCTIVE_LENGTH = 20
# This many of the newest results may be chosen to end a prompt.
_MAX_FINAL_RESULTS = 8


def read_script(rounds: Iterable[Round], conditions: TrialConditions) -> dict[str, Timeline]:
    """Return the timeline of each conversation, by the conversation's name."""
    estimator = SizeEstimator(conditions)
    builders: dict[str, _TimelineBuilder] = {}
    for round_ in rounds:
        estimator.next_round(max(step.idle for step in round_.steps))
        for step in round_.steps:
            if step.conversation not in builders:
                builders[step.conversation] = _TimelineBuilder(estimator)
            builders[step.conversation].add_step(step)
    return {name: builder.timeline for name, builder in builders.items()}


class _TimelineBuilder:
    """Builds one conversation's timeline, a step at a time."""

    def __init__(self, estimator: SizeEstimator) -> None:
        self.timeline = Timeline(estimator.conditions.inline, estimator.conditions.refetch_tokens)
        self._estimator = estimator
        self._pieces: dict[Hashable, Piece] = {}
        self._unexpired: list[Piece] = []
        self._reasoning: dict[int, Piece] = {}
        self._next_position = 0
        self._pending_results: Sequence[Item] = ()
        self._history_hash: int = 0
        """A hash of the messages so far that every schedule sends."""
        self._final_results: list[Piece] | None = None
        """The results since the assistant spoke, unless the user has spoken since."""
        self._families: defaultdict[str | int, set[Hashable]] = defaultdict(set)
        """The families of the reads so far, both by path and by the hash of their text."""

    @property
    def _call(self) -> int:
        """The index of the call that is being added."""
        return len(self.timeline.call_infos)

    def add_step(self, step: ScriptStep) -> None:
        """Add the step's call, with the pieces that arrive before it and all that it needs."""
        self._add_items(self._pending_results, step, written=True)
        for compaction in step.compactions:
            self._expire_before(compaction.keep_from_step)
            self._history_hash = 0
            self._add_items([compaction.summary], step)
        if step.drops_reasoning:
            for piece in self._reasoning.values():
                piece.expires = min(piece.expires, self._call)
            self._reasoning = {}
        self._add_items(step.arrives, step)
        info = self._estimator.call_info(step)
        always_cached = self._estimator.always_cached(step) - info.opening
        if always_cached > 0 and self._call == 0:
            # What other sessions keep cached reaches past the opening, into the first pieces.
            for piece in self._unexpired:
                piece.always_cached = max(0, min(always_cached, piece.min_size))
                always_cached -= piece.min_size
        for need in step.needs:
            self._add_file_need(need, step)
        for quote in step.uses:
            self._add_quote(quote, step)
        for item in step.essentials:
            self._add_essential(item)
        # A prompt may not end with the assistant's own words.
        newest_results = (self._final_results or [])[-_MAX_FINAL_RESULTS:]
        if final_results := [piece for piece in newest_results if piece.expires > self._call]:
            self.timeline.alternatives.append((self._call, final_results))
        self.timeline.call_infos.append(info)
        self._pending_results = step.results

    def _add_items(self, items: Sequence[Item], step: ScriptStep, *, written: bool = False) -> None:
        """Add a piece for each item. `written` says that the model's last call produced them."""
        for group in groups(items, self.timeline.inline):
            break_position = self._next_position
            leader = group[0]
            starts_with_text = not isinstance(leader, ToolCall)
            # A block cache matches any prefix, so removing the end of a message leaves its start
            # cached. Under the other rules, the break moves back to the start of the group.
            any_prefix = self._estimator.conditions.provider_at(step).cache.rule == "block"
            for item in group:
                if item is not leader and any_prefix and (self.timeline.inline or not written):
                    break_position = self._next_position
                piece = self._new_piece(item, step, break_position, written=written)
                if item is not leader or (len(group) > 1 and not starts_with_text):
                    piece.min_size = max(0, piece.min_size - self._estimator.shared_framing(item))
                if item is not leader and starts_with_text:
                    piece.size = piece.min_size + 1  # A separator replaces its own framing.
                self._register(item, piece)
                if item is leader and starts_with_text and any_prefix:
                    break_position = self._next_position

    def _new_piece(
        self, item: Item, step: ScriptStep, break_position: int, *, written: bool = False
    ) -> Piece:
        size, seen_tokens = self._estimator.measure_item(
            item, self._history_hash, step, written=written
        )
        piece = Piece(
            key=key_of(item),
            position=self._next_position,
            break_position=break_position,
            step=item.step,
            arrival=self._call,
            size=size,
            min_size=size,
            seen_tokens=seen_tokens,
            text_hash=hash(item.text),
        )
        self._next_position += 1
        self._unexpired.append(piece)
        return piece

    def _register(self, item: Item, piece: Piece) -> None:
        """Enter the item's piece in the timeline, as mandatory or as a copy in its family."""
        if not isinstance(item, ToolCall | Reminder):
            self.timeline.mandatory.append(piece)
            self._history_hash = hash((self._history_hash, item.text))
            self._final_results = [] if isinstance(item, Reply) else None
            if isinstance(item, Reply) and item.reasoning:
                self._split_reasoning(item, piece)
            return
        self._pieces[piece.key] = piece
        self.timeline.copies[_family(item)].append(piece)
        if self._final_results is not None:
            self._final_results.append(piece)
        if isinstance(item, FileRead):
            piece.version = item.version
            self._families[item.path].add(_family(item))
            self._families[piece.text_hash].add(_family(item))
        elif isinstance(item, FileEdit):
            edited = zip(item.paths, item.versions, strict=True)
            self.timeline.edits |= dict.fromkeys(edited, piece)

    def _split_reasoning(self, reply: Reply, piece: Piece) -> None:
        """Make the reply's reasoning a piece of its own, since the script may drop it alone."""
        size = min(piece.min_size, self._estimator.reasoning_size(reply))
        seen_tokens = min(size, piece.seen_tokens)
        reasoning = replace(
            piece, position=self._next_position, size=size, min_size=size, seen_tokens=seen_tokens
        )
        piece.size = piece.min_size = piece.size - size
        piece.seen_tokens -= seen_tokens
        self._next_position += 1
        self._reasoning[reply.step] = reasoning
        self._unexpired.append(reasoning)
        self.timeline.mandatory.append(reasoning)

    def _expire_before(self, step: int) -> None:
        """Expire the pieces of all earlier steps, which a compaction replaces."""
        for piece in self._unexpired:
            if piece.step < step:
                piece.expires = min(piece.expires, self._call)
        self._unexpired = [piece for piece in self._unexpired if piece.step >= step]

    def _add_file_need(self, need: NeededFile, step: ScriptStep) -> None:
        read = need.reads[-1]
        family = _family(read)
        demand = self._demand_with_fetch(need.fresh, step)
        demand = demand._replace(path=read.path, version=need.fresh.version)
        self.timeline.planned_demands[family].append(demand)
        # A file's text may also be held as part of another read.
        related_families = self._families[read.path] | self._families[hash(read.text)]
        has_no_substitute = len(related_families) == 1 and bool(need.fresh.text)
        if len(need.reads) == 1 and (read.recorded or has_no_substitute):
            self.timeline.unavoidable_demands[family].append(demand)

    def _add_quote(self, quote: Quote, step: ScriptStep) -> None:
        for item, part in quote.carriers:
            if part == "reply" or (part == "reasoning" and item.step in self._reasoning):
                return  # A mandatory piece holds the quoted text.
        calls = [item for item, _ in quote.carriers if isinstance(item, ToolCall)]
        pieces = [self._pieces[key_of(call)] for call in calls]
        if held := [piece for piece in dict.fromkeys(pieces) if piece.expires > self._call]:
            self.timeline.alternatives.append((self._call, held))
        source = quote.source
        unchanging = isinstance(source, Command) or getattr(source, "recorded", False)
        if unchanging and all(_family(call) == _family(source) for call in calls):
            self.timeline.unavoidable_demands[_family(source)].append(
                self._demand_with_fetch(source, step)
            )

    def _demand_with_fetch(self, call: ToolCall, step: ScriptStep) -> Demand:
        """Return a demand for the call's result, with the option of fetching it again.

        There is no such option if an up-to-date copy arrives at this very call.
        """
        newest = self._pieces[call.id]
        version = step.versions.get(call.path, 0) if isinstance(call, FileRead) else 0
        if newest.arrival == self._call and newest.version == version:
            return Demand(self._call, newest)
        repeated_call = replace(call, id=f"again_{step.number}")
        fetch = self._new_piece(
            repeated_call, step, self._next_position, written=not self.timeline.inline
        )
        fetch.key = call.view if isinstance(call, FileRead) else None
        fetch.step = step.number
        fetch.version = version
        fetch.min_size = max(0, fetch.min_size - self._estimator.shared_framing(call))
        output = self._estimator.counter.output(assistant_message([call]))
        return Demand(self._call, newest, fetch, output)

    def _add_essential(self, item: Item) -> None:
        """Require the turn's reminder or newest tool output. User messages are mandatory."""
        if not isinstance(item, Command | Reminder):
            return
        demand = Demand(self._call, self._pieces[key_of(item)])
        if demand.newest.expires <= self._call:
            return
        if isinstance(item, Reminder):
            self.timeline.planned_demands[_family(item)].append(demand)
        else:
            self.timeline.alternatives.append((self._call, [demand.newest]))
        if len(item.text) >= _MIN_DISTINCTIVE_LENGTH:
            self.timeline.unavoidable_demands[_family(item)].append(demand)


def _family(item: Item) -> Hashable:
    """Return a key that is equal for items which can stand in for each other."""
    if isinstance(item, FileRead):
        return item.view, hash(item.text) if item.recorded else None
    return item.id if isinstance(item, FileEdit) else hash(item.text)
