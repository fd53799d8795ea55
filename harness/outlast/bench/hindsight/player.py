"""Plays a conversation's schedule: removes what is due, and places the cache markers."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import accumulate
from typing import NamedTuple

from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context
from outlast.bench.context.items import CacheMarker, FileRead, Item, Reminder, Reply, ToolCall
from outlast.bench.context.render import groups
from outlast.bench.hindsight.search import Schedule
from outlast.bench.hindsight.timeline import name_of
from outlast.llm.prompt.messages import shared_length


class _Span(NamedTuple):
    arrival: int
    last: int
    """The last call that needs it."""
    due: int
    """The first that goes without."""


class SchedulePlayer:
    def __init__(self, schedule: Schedule) -> None:
        course = schedule.course
        self._moments = course.timeline.moments
        self._calls = {moment.number: call for call, moment in enumerate(self._moments)}
        self._fetches = {demand.call for demand in course.lives.fetches}
        dues, compulsory = course.dues(schedule.cuts), set(course.timeline.compulsory)
        self._spans: defaultdict[Hashable, list[_Span]] = defaultdict(list)
        for piece in sorted(dues.keys() - compulsory, key=lambda piece: piece.place):
            self._spans[piece.name].append(
                _Span(piece.arrival, course.lives.last[piece], dues[piece])
            )
        self._held: dict[Item, _Span] = {}
        self._seen: tuple[Item, ...] = ()
        self._step = self._cached = self._stored = 0
        self._first_marker = CacheMarker()  # a new one would have all the rest rendered again

    def __call__(self, context: Context, env: Env) -> Context:
        call, again = self._calls[env.step], env.step == self._step
        context = context.remove(context.of(CacheMarker))
        for item in context.items[shared_length(self._seen, context.items) :]:
            if isinstance(item, ToolCall | Reminder) and item not in self._held:
                self._held[item] = self._span(item, call)
        if not (again and context.inline):  # or else no call was made in between
            self._cached = self._stored if again or not self._moments[call].cold else 0
        due = [item for item, span in self._held.items() if span.due <= call]
        sent = self._without(due, context, env, again)
        if env.tokens(sent) + env.reply_tokens > env.limit:  # fuller than was planned
            spare = [item for item, span in self._held.items() if span.last < call]
            sent = self._without(spare, sent.remove(sent.of(CacheMarker)), env, again)
        self._step = env.step
        return sent

    def _without(self, going: list[Item], context: Context, env: Env, again: bool) -> Context:
        """With markers at the system prompt, at this call's hit, and at the next one's."""
        call, context = self._calls[env.step], context.remove(going)
        for item in going:
            del self._held[item]
        if shared_length(self._seen, context.items) < self._cached:
            self._cached = 0
        self._seen = context.items
        if env.cache.rule != "breakpoint":
            return context
        fetching = call in self._fetches and not again
        wanted = len(context.items) if fetching else self._next_hit(context, call + 1)
        self._stored = _markable(context, wanted)
        items = [*context.items]
        for count in sorted({0, _markable(context, self._cached), self._stored}, reverse=True):
            items.insert(count, CacheMarker() if count else self._first_marker)
        return context.with_items(items)

    def _span(self, item: Item, call: int) -> _Span:
        if not (isinstance(item, ToolCall) and item.refetched):
            return next(iter(self._spans.get(name_of(item), ())), _Span(call, -1, call))
        # A copy that comes later than planned takes over from the planned one.
        planned = self._spans.get(item.view, ()) if isinstance(item, FileRead) else ()
        current = (span for span in reversed(planned) if span.arrival <= call <= span.last)
        return next(current, _Span(call, call, call + 1))

    def _next_hit(self, context: Context, call: int) -> int:
        """How many of the items that call will find unchanged."""
        if call == len(self._moments) or self._moments[call].cold:
            return 0
        going: set[Item] = {item for item, span in self._held.items() if span.due <= call}
        if self._moments[call].drops_reasoning:
            going.update(reply for reply in context.of(Reply) if reply.reasoning)
        places = (at for at, item in enumerate(context.items) if item in going)
        return next(places, len(context.items))


def _markable(context: Context, count: int) -> int:
    """The most items, up to `count`, that end a message with text to put a marker on."""
    items = context.items
    for start in reversed(range(count)):
        if start and isinstance(items[start], ToolCall | Reminder):
            continue  # it may belong to the message before
        sizes = accumulate(map(len, groups(items[start : count + 1], context.inline)))
        if ends := [start + n for n in sizes if start + n <= count and items[start + n - 1].text]:
            return ends[-1]
    return 0
