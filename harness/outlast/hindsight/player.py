"""Plays a conversation's schedule: removes what is due, and places the cache markers."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import accumulate

from outlast.context.arm import Env
from outlast.context.context import Context
from outlast.context.items import CacheMarker, FileRead, Item, Reminder, Reply, ToolCall
from outlast.context.render import groups
from outlast.hindsight.search import Schedule
from outlast.hindsight.timeline import name_of
from outlast.wire.messages import shared_length


class Player:
    def __init__(self, schedule: Schedule) -> None:
        course = schedule.course
        self._moments = course.timeline.moments
        self._calls = {moment.number: call for call, moment in enumerate(self._moments)}
        self._fetches = {demand.call for demand in course.lives.fetches}
        dues, compulsory = course.dues(schedule.cuts), set(course.timeline.compulsory)
        self._spans: defaultdict[Hashable, list[tuple[int, int, int]]] = defaultdict(list)
        """By name: the arrival, the last call that needs it, and the first that goes without."""
        for piece in sorted(dues.keys() - compulsory, key=lambda piece: piece.place):
            self._spans[piece.name].append((piece.arrival, course.lives.last[piece], dues[piece]))
        self._held: dict[Item, tuple[int, int]] = {}
        self._seen: tuple[Item, ...] = ()
        self._step = self._hit = self._stored = 0

    def __call__(self, context: Context, env: Env) -> Context:
        call, again = self._calls[env.step], env.step == self._step
        self._step = env.step
        context = context.remove(context.of(CacheMarker))
        for item in context.items[shared_length(self._seen, context.items) :]:
            if isinstance(item, ToolCall | Reminder) and item not in self._held:
                self._held[item] = self._span(item, call)
        context = context.remove(item for item, (_, due) in self._held.items() if due <= call)
        if env.tokens(context) + env.reply_tokens > env.limit:  # fuller than was planned
            context = context.remove(item for item, (last, _) in self._held.items() if last < call)
        self._held = {item: span for item, span in self._held.items() if span[1] > call}
        if not (again and context.inline):
            self._hit = min(self._stored, shared_length(self._seen, context.items))
        self._seen = context.items
        if env.cache.rule != "breakpoint":
            return context
        fetching = call in self._fetches and not again
        self._stored = len(context.items) if fetching else self._next_hit(context, call + 1)
        return _marked(context, [0, 0 if self._moments[call].cold else self._hit, self._stored])

    def _span(self, item: Item, call: int) -> tuple[int, int]:
        if not getattr(item, "refetched", False):
            return next((span[1:] for span in self._spans.get(name_of(item), ())), (-1, call))
        # A copy that comes later than planned takes over from the planned one.
        planned = self._spans.get(item.view, ()) if isinstance(item, FileRead) else ()
        spans = (span[1:] for span in reversed(planned) if span[0] <= call < span[2])
        last, due = next(spans, (call, call + 1))
        return max(call, last), due

    def _next_hit(self, context: Context, call: int) -> int:
        """How many of the items that call will find unchanged."""
        if call == len(self._moments) or self._moments[call].cold:
            return 0
        going: list[Item] = [item for item, (_, due) in self._held.items() if due <= call]
        if self._moments[call].drops_reasoning:
            going += [reply for reply in context.of(Reply) if reply.reasoning]
        first = set(going)
        return next(
            (at for at, item in enumerate(context.items) if item in first), len(context.items)
        )


def _marked(context: Context, counts: Sequence[int]) -> Context:
    """With a marker after the last whole message within each of these numbers of items."""
    items = [*context.items]
    ends = [0, *accumulate(map(len, groups(items, context.inline)))]
    for end in sorted({max(end for end in ends if end <= count) for count in counts}, reverse=True):
        items.insert(end, CacheMarker())
    return context.with_items(items)
