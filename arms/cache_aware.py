from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar

from pydantic import PositiveInt

from outlast import (
    Arm,
    CacheMarker,
    Command,
    Context,
    Env,
    FileEdit,
    FileRead,
    Item,
    Reply,
    ToolCall,
    User,
)

FRAMING = 10  # tokens around a call and its result, roughly
ASSUMED_READ_PRICE = 0.1  # of the input price, when prices are unknown
REGRET = 3  # how much longer a file is held each time that dropping it was a mistake
LEAST_PATIENCE = 0.05
AFTER_FORCING = 0.75  # the share of the window left full, so that it does not force again soon

Offer = tuple[list[ToolCall], float]
"""Calls that can go together, and the rent that they have run up beyond the risk of going."""


@dataclass
class File:
    last_use: Item
    patience: float | None = None
    """How many times its fetching cost it may run up unused. None until it is used twice."""
    needed_unread: bool = False
    """It is edited or relied on without a read, so fetching it takes an extra call."""
    dropped_at: int | None = None


class CacheAware(Arm):
    """Never resends what is known, and edits history only when that pays.

    Spent output and idle files run up rent at the cached price. They go once that rent covers
    the tokens that the edit would uncache, and for a file, the risk of fetching it again. A cold
    cache makes the edit free. Replies, and then user messages, go only when the window is full.

    Cache: breaks by choice, as late in the prompt as it can.
    """

    after: PositiveInt = 8
    """Within a long turn, a result counts as spent once it has been sent this many times."""

    search: ClassVar = {"after": [3, 8, 30]}

    def __post_init__(self) -> None:
        self.files: dict[str, File] = {}
        self.rent: dict[ToolCall, float] = {}
        self.sent: tuple[Item, ...] = ()
        self.stored: list[int] = []  # how many items each prompt that is still cached had

    def __call__(self, context: Context, env: Env) -> Context:
        context = context.remove(context.of(CacheMarker))
        self._keep_stored(context)
        self.read_price, self.write_price = _prices(context, env)
        self.call_price = env.tokens(context) * self.read_price
        self.cold = env.cache.ttl is not None and env.idle > env.cache.ttl
        in_use = _in_use(context, env)
        offers = self._offers(context, in_use, env)
        context = context.remove(self._worth_dropping(context, offers, env))
        context = _fit(_without_repeats(context), in_use, env)
        held = {read.path for read in context.of(FileRead) if read.intact}
        for path, file in self.files.items():
            file.dropped_at = None if path in held else file.dropped_at or env.step
        return self._marked(context, env)

    def _offers(self, context: Context, in_use: set[str], env: Env) -> list[Offer]:
        calls = context.of(ToolCall)
        for call in calls:
            if call not in self.rent and (call.intact or call not in self.sent):
                self._note_use(call, env)
        self.rent = {call: self.rent.get(call, 0) for call in calls}
        fresh = {read.path: read for read in context.repeated_reads(through_edits=True)}
        copies, spent = _sort_out([call for call in calls if call not in fresh.values()])
        offers: list[Offer] = []
        for call in spent:
            if call.id not in in_use and env.is_over(call, self.after):
                self.rent[call] += _size(call, env) * self.read_price
                offers.append(([call], self.rent[call]))
        for path, parts in copies.items():
            file = self.files[path]
            idle = env.is_over(file.last_use, self.after)
            for part in parts:
                # Edits always run up rent, since a new read would stand in for them all.
                if idle or isinstance(part, FileEdit):
                    self.rent[part] += _size(part, env) * self.read_price
                else:
                    self.rent[part] = 0
            if (idle or path in fresh) and not any(part.id in in_use for part in parts):
                rent = sum(self.rent[part] for part in parts)
                offers.append((parts, rent - self._risk(file, parts, path in fresh, env)))
        return [offer for offer in offers if offer[1] > 0]

    def _note_use(self, call: ToolCall, env: Env) -> None:
        for path in _paths(call):
            file = self.files.setdefault(path, File(call))
            returns = call.turn != file.last_use.turn
            file.needed_unread |= _is_refetch(call) or (returns and isinstance(call, FileEdit))
            if file.dropped_at is not None and isinstance(call, FileRead):
                file.patience = self._learn(file, _size(call, env), env.step - file.dropped_at)
            elif returns:
                file.patience = max(1, file.patience or 0)
            file.last_use, file.dropped_at = call, None

    def _learn(self, file: File, size: int, steps_away: int) -> float:
        """The patience for a dropped file that has come back."""
        patience = file.patience or self._chance_of_reuse()
        if self._fetching(file, size) <= steps_away * size * self.read_price:
            return max(patience / REGRET, LEAST_PATIENCE)
        return max(patience * REGRET, 1 if file.needed_unread else LEAST_PATIENCE)

    def _risk(self, file: File, parts: list[ToolCall], is_at_hand: bool, env: Env) -> float:
        size = sum(_size(part, env) for part in parts if isinstance(part, FileRead))
        if is_at_hand:
            return 0 if self.cold else size * self.write_price
        patience = file.patience or self._chance_of_reuse()
        if self.cold:  # keeping it means paying for it anew
            return min(1, patience) * self._fetching(file, size) - size * self.write_price
        return patience * self._fetching(file, size)

    def _fetching(self, file: File, size: int) -> float:
        return size * self.write_price + file.needed_unread * self.call_price

    def _chance_of_reuse(self) -> float:
        reused = sum(file.patience is not None for file in self.files.values())
        return (reused + 0.5) / (len(self.files) + 1)

    def _worth_dropping(self, context: Context, offers: list[Offer], env: Env) -> list[ToolCall]:
        """The offers from the one place on where their rent most exceeds what is uncached."""
        if self.cold or not offers or not self.stored:
            return [call for calls, _ in offers for call in calls]
        place = dict(zip(context.items, range(len(context.items)), strict=True))
        offers.sort(key=lambda offer: -place[offer[0][0]])
        end = self.stored[-1]
        cached = context.items[self._hit(place[offers[-1][0][0]], env) : end]
        last = [0, *accumulate(_size(item, env) for item in reversed(cached))]
        opening = env.tokens(context.with_items(()))
        best, chosen, rent, freed = 0.0, 0, 0.0, 0
        for count, (calls, owed) in enumerate(offers, 1):
            rent, freed = rent + owed, freed + sum(_size(call, env) for call in calls)
            hit = self._hit(place[calls[0]], env)
            survivors = last[max(0, end - hit)] - freed + (0 if hit else opening)
            gain = rent - max(0, survivors) * (self.write_price - self.read_price)
            if gain > best:
                best, chosen = gain, count
        return [call for calls, _ in offers[:chosen] for call in calls]

    def _hit(self, first_change: int, env: Env) -> int:
        """How many items would still be read from the cache."""
        if env.cache.rule == "block":
            return first_change
        return ([0, *self.stored])[bisect_right(self.stored, first_change)]

    def _keep_stored(self, context: Context) -> None:
        if context.items[: len(self.sent)] != self.sent:
            pairs = enumerate(zip(context.items, self.sent, strict=False))
            same = next((at for at, (new, old) in pairs if new is not old), len(context.items))
            del self.stored[bisect_right(self.stored, same) :]

    def _marked(self, context: Context, env: Env) -> Context:
        """A breakpoint cache looks only a little way back, so point it at what it still holds."""
        self._keep_stored(context)
        hit = self.stored[-1] if self.stored else 0
        self.sent = items = context.items
        self.stored.append(len(items))
        if env.cache.rule != "breakpoint" or 2 * (len(items) - hit) < env.cache.lookback:
            return context
        return context.with_items([*items[:hit], CacheMarker(), *items[hit:], CacheMarker()])


def _prices(context: Context, env: Env) -> tuple[float, float]:
    """Of a token that is read from the cache, and of one that is not."""
    rates = env.prices.at(env.tokens(context)) if env.prices and env.prices.input else None
    read, write = (rates.cached, rates.input) if rates else (ASSUMED_READ_PRICE, 1)
    if rates and env.cache.rule == "breakpoint":
        write = rates.cache_write
    return write if env.cache.rule == "none" else read, write


def _size(item: Item, env: Env) -> int:
    if isinstance(item, ToolCall):
        return env.tokens(item) + env.tokens(item.arguments) + FRAMING
    return env.tokens(item)


def _is_refetch(call: ToolCall) -> bool:
    return isinstance(call, FileRead) and call.refetched


def _paths(call: ToolCall) -> tuple[str, ...]:
    if isinstance(call, FileEdit):
        return call.paths
    return (call.path,) if isinstance(call, FileRead) else ()


def _in_use(context: Context, env: Env) -> set[str]:
    """The ids of this turn's newest results, and of its newest command output."""
    calls = [call for call in context.of(ToolCall) if call.turn == env.turn]
    scripted = [call for call in calls if not _is_refetch(call)]
    commands = [call for call in calls if isinstance(call, Command)]
    batches = {call.batch for call in (*calls[-1:], *scripted[-1:], *commands[-1:])}
    return {call.id for call in calls if call.batch in batches}


def _sort_out(calls: list[ToolCall]) -> tuple[dict[str, list[ToolCall]], list[ToolCall]]:
    """The reads and edits by which each file is known, and all the other calls."""
    newest = {read.view: read for read in calls if isinstance(read, FileRead) and read.intact}
    copies: dict[str, list[ToolCall]] = defaultdict(list)
    spent = []
    for call in calls:
        if isinstance(call, FileRead) and newest.get(call.view) is call:
            copies[call.path].append(call)
        elif isinstance(call, FileEdit) and (held := [p for p in call.paths if p in copies]):
            copies[held[0]].append(call)
        else:
            spent.append(call)
    return copies, spent


def _without_repeats(context: Context) -> Context:
    context = context.clear(context.repeated_reads(), "Unchanged.")
    return context.clear(context.repeated_reads(through_edits=True), "As edited above.")


def _fit(context: Context, in_use: set[str], env: Env) -> Context:
    """When the window is full: spent results go, then files, then replies, then user messages."""
    room = env.limit - env.reply_tokens
    if env.tokens(context) <= room:
        return context
    calls = context.of(ToolCall)
    copies, spent = _sort_out(calls)
    just_read = {call.path for call in calls if call.id in in_use and isinstance(call, FileRead)}
    files = [part for path, parts in copies.items() if path not in just_read for part in parts]
    for group in (spent, files):
        context = context.remove(call for call in group if call.id not in in_use)
        if env.tokens(context) <= room:
            return context
    for kind in (Reply, User, Item):
        excess = env.tokens(context) - int(room * AFTER_FORCING)
        old = [i for i in context.of(kind) if i.turn != env.turn and not isinstance(i, ToolCall)]
        freed = [0, *accumulate(map(env.tokens, old))]
        context = context.remove(old[: bisect_right(freed, excess)])
        if env.tokens(context) <= room:
            break
    return context
