from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from math import log2, sqrt
from typing import ClassVar, NamedTuple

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
AFTER_FORCING = 0.75  # the share of the window left full, so that it does not force again soon
REGRET = 3  # how much longer a file is held each time that dropping it was a mistake
LEAST_PATIENCE = 0.05
# Fitted to real logs. The chance of being quoted grows with the root of a result's size.
SURELY_QUOTED = 14_000  # tokens
HALF_LIFE = 10  # steps after which half of that chance is left
NEW_TURN = 20  # steps that the end of its turn adds to a result's age
CAUTION, MOST_CAUTION = 3, 12  # how many times its cost the call that fetches it is feared
TOLERATED = 0.03  # fetches a step; each one beyond doubles the caution, each one short halves it

Offer = tuple[list[ToolCall], float]
"""Calls that can go together, and the rent that they have run up beyond the risk of going."""


class Costs(NamedTuple):
    """At this call."""

    read: float
    """Of a token that is cached."""
    write: float
    """Of one that is not."""
    call: float
    """Of sending the prompt once more."""
    cold: bool


@dataclass
class File:
    last_use: Item
    patience: float | None = None
    """How many times its fetching cost it may run up unused. None until it is used twice."""
    needed_unread: bool = False
    """It is edited or relied on without a read, so fetching it takes an extra call."""
    dropped_at: int | None = None

    def fetching(self, size: int, costs: Costs) -> float:
        return size * costs.write + self.needed_unread * costs.call


class Risks:
    """What dropping something is likely to cost, learnt from what has had to come back."""

    def __init__(self) -> None:
        self.files: dict[str, File] = {}
        self.steps: dict[int, int] = {}  # numbered within this conversation
        self.fetches: set[int] = set()

    def see(self, call: ToolCall, costs: Costs, env: Env) -> None:
        self.fetches.update([call.step] * call.refetched)
        for path in _paths(call):
            file = self.files.setdefault(path, File(call))
            returns = call.turn != file.last_use.turn
            file.needed_unread |= call.refetched or (returns and isinstance(call, FileEdit))
            if file.dropped_at is not None and isinstance(call, FileRead):
                size, patience = _size(call, env), self._patience(file)
                if file.fetching(size, costs) <= (env.step - file.dropped_at) * size * costs.read:
                    file.patience = max(patience / REGRET, LEAST_PATIENCE)
                else:
                    file.patience = max(patience * REGRET, file.needed_unread, LEAST_PATIENCE)
            elif returns:
                file.patience = max(1, file.patience or 0)
            file.last_use, file.dropped_at = call, None

    def of_quoting(self, call: ToolCall, costs: Costs, env: Env) -> tuple[float, float]:
        """That the agent would have quoted it: at any step from now on, and at this one."""
        size, age = _size(call, env), len(self.steps) - self.steps.get(call.step, 0)
        age += NEW_TURN * env.is_over(call)
        chance = min(1, sqrt(size / SURELY_QUOTED)) * HALF_LIFE / (HALF_LIFE + age) * call.intact
        beyond = len(self.fetches) - TOLERATED * len(self.steps)
        caution = CAUTION * 2 ** min(beyond, log2(MOST_CAUTION / CAUTION))
        risk = chance * (caution * costs.call + size * costs.write)
        return risk, risk / (HALF_LIFE + age)

    def of_needing(self, file: File, size: int, costs: Costs) -> float:
        if costs.cold:  # keeping it means paying for it anew
            return min(1, self._patience(file)) * file.fetching(size, costs) - size * costs.write
        return self._patience(file) * file.fetching(size, costs)

    def _patience(self, file: File) -> float:
        if file.patience:
            return file.patience
        reused = sum(each.patience is not None for each in self.files.values())
        return (reused + 0.5) / (len(self.files) + 1)


class CacheAware(Arm):
    """Never resends what is known, and edits history only when that pays.

    Spent output and idle files run up rent at the cached price, less the risk that the agent
    quotes them yet. They go once that rent covers the tokens that the edit would uncache, and for
    a file, the risk of needing it again. A cold cache makes the edit free. Replies, and then user
    messages, go only when the window is full.

    Cache: breaks by choice, as late in the prompt as it can.
    """

    after: PositiveInt = 8
    """Within a long turn, a result counts as spent once it has been sent this many times."""

    search: ClassVar = {"after": [3, 8, 30]}

    def __post_init__(self) -> None:
        self.risks = Risks()
        self.rent: dict[ToolCall, float] = {}
        self.sent: tuple[Item, ...] = ()
        self.stored: list[int] = []  # how many items each prompt that is still cached had

    def __call__(self, context: Context, env: Env) -> Context:
        context = context.remove(context.of(CacheMarker))
        self._keep_stored(context)
        self.costs, in_use = _costs(context, env), _in_use(context)
        self.risks.steps.setdefault(env.step, len(self.risks.steps) + 1)
        for call in context.of(ToolCall):
            if call not in self.rent and (call.intact or call not in self.sent):
                self.risks.see(call, self.costs, env)
        self.rent = {call: self.rent.get(call, 0) for call in context.of(ToolCall)}
        offers = [offer for offer in self._offers(context, in_use, env) if offer[1] > 0]
        context = context.remove(self._worth_dropping(context, offers, env))
        context = _fit(_without_repeats(context), in_use, env)
        held = {read.path for read in context.of(FileRead) if read.intact}
        for path, file in self.risks.files.items():
            file.dropped_at = None if path in held else file.dropped_at or env.step
        return self._marked(context, env)

    def _offers(self, context: Context, in_use: set[str], env: Env) -> Iterator[Offer]:
        costs = self.costs
        fresh = {read.path: read for read in _repeats(context, through_edits=True)}
        copies, spent = _sort_out([call for call in self.rent if call not in fresh.values()])
        for call in spent:
            if call.id not in in_use and env.is_over(call, self.after):
                ever = self._charge(call, env)
                unwritten = max(0, _size(call, env) * costs.write - ever) * costs.cold
                yield [call], self.rent[call] + unwritten
        for path, parts in copies.items():
            file = self.risks.files[path]
            idle = env.is_over(file.last_use, self.after)
            for part in parts:
                # Edits always run up rent, since a new read would stand in for them all.
                if idle or isinstance(part, FileEdit):
                    self._charge(part, env)
                else:
                    self.rent[part] = 0
            if (idle or path in fresh) and not any(part.id in in_use for part in parts):
                rent = sum(self.rent[part] for part in parts)
                size = sum(_size(part, env) for part in parts if isinstance(part, FileRead))
                if path in fresh:
                    yield parts, rent - size * costs.write * (not costs.cold)
                elif rent:
                    yield parts, rent - self.risks.of_needing(file, size, costs)

    def _charge(self, call: ToolCall, env: Env) -> float:
        """Add a step's rent. Gives the risk that it is ever quoted again."""
        ever, now = self.risks.of_quoting(call, self.costs, env)
        self.rent[call] += max(0, _size(call, env) * self.costs.read - now)
        return ever

    def _worth_dropping(self, context: Context, offers: list[Offer], env: Env) -> list[ToolCall]:
        """The offers from the one place on where their rent most exceeds what is uncached."""
        if self.costs.cold or not offers or not self.stored:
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
            gain = rent - max(0, survivors) * (self.costs.write - self.costs.read)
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


def _costs(context: Context, env: Env) -> Costs:
    tokens, cache = env.tokens(context), env.cache
    rates = env.prices.at(tokens) if env.prices and env.prices.input else None
    read, write = (rates.cached, rates.input) if rates else (ASSUMED_READ_PRICE, 1)
    if rates and cache.rule == "breakpoint" and cache.bills_writes:
        write = rates.cache_write
    read = write if cache.rule == "none" else read
    return Costs(read, write, tokens * read, cold=env.idle > cache.lifetime)


def _size(item: Item, env: Env) -> int:
    if isinstance(item, ToolCall):
        return env.tokens(item) + env.tokens(item.arguments) + FRAMING
    return env.tokens(item)


def _paths(call: ToolCall) -> tuple[str, ...]:
    if isinstance(call, FileEdit):
        return call.paths
    return (call.path,) if isinstance(call, FileRead) else ()


def _in_use(context: Context) -> set[str]:
    """The ids of the newest results and the newest command output since the user spoke."""
    spoke = max((message.turn for message in context.of(User)[-1:]), default=0)
    calls = [call for call in context.of(ToolCall) if call.turn >= spoke]
    scripted = [call for call in calls if not call.refetched]
    commands = [call for call in scripted if isinstance(call, Command)]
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


def _repeats(context: Context, *, through_edits: bool) -> list[FileRead]:
    """A copy that had to be fetched is never one, however it reads."""
    return [r for r in context.repeated_reads(through_edits=through_edits) if not r.refetched]


def _without_repeats(context: Context) -> Context:
    context = context.clear(_repeats(context, through_edits=False), "Unchanged.")
    return context.clear(_repeats(context, through_edits=True), "As edited above.")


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
