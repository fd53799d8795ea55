"""Plays a conversation's schedule: removes items when planned, and places the cache markers."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import accumulate, compress
from typing import NamedTuple

from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context
from outlast.bench.context.items import CacheMarker, FileRead, Item, Reminder, Reply, ToolCall
from outlast.bench.context.render import groups
from outlast.bench.hindsight.search import Schedule
from outlast.bench.hindsight.timeline import key_of
from outlast.llm.prompt.messages import shared_length


class _HeldCalls(NamedTuple):
    """The calls over which the schedule holds an item."""

    arrival: int
    last_needed: int
    removal_call: int
    """The first call that does not send the item."""


class SchedulePlayer:
    """Acts as the arm of one conversation, following its schedule."""

    def __init__(self, schedule: Schedule) -> None:
        problem = schedule.problem
        self._call_infos = problem.timeline.call_infos
        self._call_of_step = {info.step: call for call, info in enumerate(self._call_infos)}
        self._fetching_calls = {demand.call for demand in problem.lifetimes.fetches}
        removal_calls = problem.removal_calls(schedule.cuts)
        mandatory = set(problem.timeline.mandatory)
        self._planned_spans: defaultdict[Hashable, list[_HeldCalls]] = defaultdict(list)
        for piece in sorted(removal_calls.keys() - mandatory, key=lambda piece: piece.position):
            self._planned_spans[piece.key].append(
                _HeldCalls(
                    piece.arrival, problem.lifetimes.last_needed[piece], removal_calls[piece]
                )
            )
        self._held_spans: dict[Item, _HeldCalls] = {}
        self._last_sent: tuple[Item, ...] = ()
        self._last_items: tuple[Item, ...] = ()
        """What was last sent, without its markers."""
        self._last_step = 0
        self._cached_items = 0
        """How many leading items this call should find in the cache."""
        self._stored_items = 0
        """How many leading items the latest markers asked the cache to store."""
        # This marker is reused, since a new first item would have all the rest rendered again.
        self._first_marker = CacheMarker()

    def __call__(self, context: Context, env: Env) -> Context:
        call = self._call_of_step[env.step]
        # The runner asks again within a step once the agent has fetched something.
        after_fetch = env.step == self._last_step
        context = self._without_markers(context)
        for item in context.items[shared_length(self._last_items, context.items) :]:
            if isinstance(item, ToolCall | Reminder) and item not in self._held_spans:
                self._held_spans[item] = self._span_of(item, call)
        # An inline fetch makes no call, so it leaves the cache as it was.
        if not (after_fetch and context.inline):
            is_warm = after_fetch or not self._call_infos[call].cold
            self._cached_items = self._stored_items if is_warm else 0
        planned_removals = [
            item for item, span in self._held_spans.items() if span.removal_call <= call
        ]
        sent = self._remove_and_mark(planned_removals, context, env, after_fetch)
        if env.tokens(sent) + env.reply_tokens > env.limit:
            # The prompt is larger than was planned, so all that is not needed goes at once.
            dead = [item for item, span in self._held_spans.items() if span.last_needed < call]
            sent = self._remove_and_mark(dead, sent.remove(sent.of(CacheMarker)), env, after_fetch)
        self._last_step, self._last_sent = env.step, sent.items
        return sent

    def _without_markers(self, context: Context) -> Context:
        """Remove the markers. A context that only extends the last prompt need not be searched."""
        known = len(self._last_sent)
        if shared_length(self._last_sent, context.items) == known:
            return context.with_items(self._last_items + context.items[known:])
        return context.remove(context.of(CacheMarker))

    def _remove_and_mark(
        self, to_remove: list[Item], context: Context, env: Env, after_fetch: bool
    ) -> Context:
        """Return the context without these items, and with markers if the cache needs them.

        The markers go after the system prompt, after what this call should read from the cache, and
        after what the next call will read.
        """
        call = self._call_of_step[env.step]
        context = context.remove(to_remove)
        for item in to_remove:
            del self._held_spans[item]
        if shared_length(self._last_items, context.items) < self._cached_items:
            self._cached_items = 0
        self._last_items = context.items
        if env.cache.rule != "breakpoint":
            return context
        # The request after a fetch extends this one, so it can read all of it from the cache.
        fetching = call in self._fetching_calls and not after_fetch
        wanted = len(context.items) if fetching else self._next_hit(context, call + 1)
        self._stored_items = _markable_count(context, wanted)
        items = [*context.items]
        marker_indexes = {0, _markable_count(context, self._cached_items), self._stored_items}
        for count in sorted(marker_indexes, reverse=True):
            items.insert(count, CacheMarker() if count else self._first_marker)
        return context.with_items(items)

    def _span_of(self, item: Item, call: int) -> _HeldCalls:
        """Return the planned span of an item that has just arrived."""
        if not (isinstance(item, ToolCall) and item.refetched):
            if spans := self._planned_spans.get(key_of(item)):
                return spans[0]
            return _HeldCalls(arrival=call, last_needed=-1, removal_call=call)  # It is never sent.
        # A copy that comes later than planned takes over from the planned one.
        planned = self._planned_spans.get(item.view, ()) if isinstance(item, FileRead) else ()
        current = (span for span in reversed(planned) if span.arrival <= call <= span.last_needed)
        return next(current, _HeldCalls(arrival=call, last_needed=call, removal_call=call + 1))

    def _next_hit(self, context: Context, call: int) -> int:
        """Return how many leading items `call` will find unchanged in the cache."""
        if call == len(self._call_infos) or self._call_infos[call].cold:
            return 0
        to_remove: set[Item] = {
            item for item, span in self._held_spans.items() if span.removal_call <= call
        }
        if self._call_infos[call].drops_reasoning:
            to_remove.update(reply for reply in context.of(Reply) if reply.reasoning)
        items = context.items
        indexes = compress(range(len(items)), map(to_remove.__contains__, items))
        return next(indexes, len(items)) if to_remove else len(items)


def _markable_count(context: Context, count: int) -> int:
    """Return the most leading items, up to `count`, that end a message with text to mark."""
    items = context.items
    for start in reversed(range(count)):
        if start and isinstance(items[start], ToolCall | Reminder):
            continue  # This item may belong to the message before it.
        sizes = accumulate(map(len, groups(items[start : count + 1], context.inline)))
        ends = [start + size for size in sizes]
        markable = [end for end in ends if end <= count and items[end - 1].text]
        if markable:
            return markable[-1]
    return 0
