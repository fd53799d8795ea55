"""Removes tool results once keeping them has cost more than removing them will.

The arm cannot know what the agent will need, so it reasons as in the ski-rental problem. A result
that is not in use adds its cached price to a *carrying cost* at every step. It is removed once that
cost exceeds the price of removing it: the tokens that lose their cache, and the risk that the agent
has to fetch it again. `Risks` learns that risk from the fetches that do happen.

The newest read of a file and the edits since are kept or removed together. Any other result is
*spent* once its turn is over, or it has been sent `after` times.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, compress, count
from math import log2, sqrt
from operator import is_not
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

CALL_FRAMING_TOKENS = 10  # Roughly this many tokens surround a call and its result.
ASSUMED_READ_PRICE = 0.1  # When prices are unknown, a cached token costs this share of the input.
# When messages must go, this share of the window stays full, so that it does not soon fill again.
FILL_AFTER_OVERFLOW = 0.75
# A file is held this many times longer after dropping it proved a mistake, or shorter if it paid.
PATIENCE_FACTOR = 3
MIN_PATIENCE = 0.05

# The rest are fitted to real logs. The chance that a result is quoted grows with the square root of
# its size, up to certainty at this size.
SURELY_QUOTED_TOKENS = 14_000
HALF_LIFE_STEPS = 10  # Half of that chance is left after this many steps.
TURN_END_STEPS = 20  # The end of its turn adds this many steps to a result's age.
# The extra call that fetches a result again is counted at this many times its cost.
CAUTION = 3
MAX_CAUTION = 12
# Each fetch beyond this many a step doubles the caution, and each one short of it halves it.
TOLERATED_FETCH_RATE = 0.03


class Candidate(NamedTuple):
    """Tool calls that can be removed together."""

    calls: list[ToolCall]
    saving: float
    """The carrying cost that the calls have run up, less the risk of removing them."""


class Costs(NamedTuple):
    """The prices that apply at this call. Only their ratios matter."""

    read: float
    """The price of a token that is cached."""
    write: float
    """The price of a token that is not cached."""
    extra_call: float
    """The cost of sending the whole prompt once more."""
    cold: bool
    """Whether the cache has expired since the last call."""


@dataclass
class FileUsage:
    """How the agent has used one file so far."""

    last_use: Item
    patience: float | None = None
    """The carrying cost that the idle file may run up, as a multiple of its fetch cost.

    It is None until the file is used a second time.
    """
    needed_unread: bool = False
    """Whether the agent relies on the file without a read, so that a fetch takes an extra call."""
    dropped_at: int | None = None
    """The step since which the prompt has held no read of the file."""

    def fetch_cost(self, size: int, costs: Costs) -> float:
        extra_call = costs.extra_call if self.needed_unread else 0
        return size * costs.write + extra_call


class Risks:
    """Estimates what dropping a result will cost, learning from what has had to come back."""

    def __init__(self) -> None:
        self.files: dict[str, FileUsage] = {}
        self.steps: dict[int, int] = {}
        """The number of each step within this conversation, by its number in the script."""
        self.fetches: set[int] = set()
        """The steps at which the agent had to fetch something again."""
        self.caution: float = CAUTION

    def observe(self, call: ToolCall, costs: Costs, env: Env) -> None:
        """Learn from a new tool call. If it reads a dropped file, judge whether the drop paid."""
        if call.refetched:
            self.fetches.add(call.step)
        for path in _paths(call):
            file = self.files.setdefault(path, FileUsage(call))
            in_later_turn = call.turn != file.last_use.turn
            file.needed_unread |= call.refetched or (in_later_turn and isinstance(call, FileEdit))
            if file.dropped_at is not None and isinstance(call, FileRead):
                size = _size(call, env)
                patience = self._patience(file)
                saved_by_dropping = (env.step - file.dropped_at) * size * costs.read
                if file.fetch_cost(size, costs) <= saved_by_dropping:
                    file.patience = max(patience / PATIENCE_FACTOR, MIN_PATIENCE)
                else:
                    lowest = 1 if file.needed_unread else MIN_PATIENCE
                    file.patience = max(patience * PATIENCE_FACTOR, lowest)
            elif in_later_turn:
                file.patience = max(1, file.patience or 0)
            file.last_use = call
            file.dropped_at = None

    def update_caution(self) -> None:
        """Set the caution by how often the agent has had to fetch something again."""
        excess_fetches = len(self.fetches) - TOLERATED_FETCH_RATE * len(self.steps)
        self.caution = CAUTION * 2 ** min(excess_fetches, log2(MAX_CAUTION / CAUTION))

    def quote_risk(self, call: ToolCall, size: int, costs: Costs, env: Env) -> tuple[float, float]:
        """Return the expected cost of a quote from this result: at any later step, and at this."""
        if not call.intact:
            return 0, 0
        age = len(self.steps) - self.steps.get(call.step, 0)
        if env.is_over(call):
            age += TURN_END_STEPS
        chance = (
            min(1, sqrt(size / SURELY_QUOTED_TOKENS)) * HALF_LIFE_STEPS / (HALF_LIFE_STEPS + age)
        )
        risk = chance * (self.caution * costs.extra_call + size * costs.write)
        return risk, risk / (HALF_LIFE_STEPS + age)

    def need_risk(self, file: FileUsage, size: int, costs: Costs) -> float:
        """Return the carrying cost that an idle file must run up before it is worth dropping."""
        if costs.cold:  # Keeping the file means paying to write it again.
            return min(1, self._patience(file)) * file.fetch_cost(size, costs) - size * costs.write
        return self._patience(file) * file.fetch_cost(size, costs)

    def _patience(self, file: FileUsage) -> float:
        if file.patience:
            return file.patience
        # A file that was used only once gets the smoothed share of files that were used again.
        reused = sum(usage.patience is not None for usage in self.files.values())
        return (reused + 0.5) / (len(self.files) + 1)


class Positions:
    """Where each item of a context stands. An update takes time only for the part that changed."""

    def __init__(self) -> None:
        self.items: tuple[Item, ...] = ()
        self.index_of: dict[Item, int] = {}
        self.tokens_before = [0]
        """The size of the first n items, for each n."""

    def update(self, items: tuple[Item, ...], env: Env) -> None:
        same = _shared_length(self.items, items)
        for item in self.items[same:]:
            self.index_of.pop(item, None)
        del self.tokens_before[same + 1 :]
        for index, item in enumerate(items[same:], same):
            self.index_of[item] = index
            self.tokens_before.append(self.tokens_before[-1] + _size(item, env))
        self.items = items


class CacheAware(Arm):
    """Skips repeated file reads, and drops old tool results when that is worth a cache break.

    Old tool output and idle files run up a cost at the cached price, less the risk that the agent
    still quotes them. They go once that cost covers the tokens that the edit would uncache, and for
    a file, the risk of needing it again. A cold cache makes the edit free. Replies, and then user
    messages, go only when the window is full.

    Cache: breaks by choice, as late in the prompt as it can.
    """

    after: PositiveInt = 8
    """Within a long turn, a result counts as spent once it has been sent this many times."""

    search: ClassVar = {"after": [3, 8, 30]}

    def __post_init__(self) -> None:
        self.risks = Risks()
        self.positions = Positions()
        self.sizes: dict[ToolCall, int] = {}
        self.carrying_cost: dict[ToolCall, float] = {}
        self.sent: tuple[Item, ...] = ()
        self.cached_lengths: list[int] = []
        """The number of items in each earlier prompt that is still cached, shortest first."""

    def __call__(self, context: Context, env: Env) -> Context:
        context = context.remove(context.of(CacheMarker))
        self._forget_broken_prefixes(context)
        self.costs = _current_costs(context, env)
        in_use = _ids_in_use(context)
        self.risks.steps.setdefault(env.step, len(self.risks.steps) + 1)
        self._track(context.of(ToolCall), env)
        candidates = [
            candidate
            for candidate in self._candidates(context, in_use, env)
            if candidate.saving > 0
        ]
        context = context.remove(self._worth_dropping(context, candidates, env))
        context = _fit_window(_without_repeats(context), in_use, env)
        held = {read.path for read in context.of(FileRead) if read.intact}
        for path, file in self.risks.files.items():
            file.dropped_at = None if path in held else file.dropped_at or env.step
        return self._with_markers(context, env)

    def _track(self, calls: list[ToolCall], env: Env) -> None:
        """Learn from the calls that are new, and forget those that have left the context."""
        for call in calls:
            if call not in self.sizes:
                self.sizes[call] = _size(call, env)
                if call.intact or call not in self.sent:
                    self.risks.observe(call, self.costs, env)
        self.risks.update_caution()
        self.sizes = {call: self.sizes[call] for call in calls}
        self.carrying_cost = {call: self.carrying_cost.get(call, 0) for call in calls}

    def _candidates(self, context: Context, in_use: set[str], env: Env) -> Iterator[Candidate]:
        """Add this step's carrying costs, and yield the spent results and files that could go."""
        costs = self.costs
        # A repeated read could stand in for the file's older read and all the edits since.
        rereads = {read.path: read for read in _repeats(context, through_edits=True)}
        calls = [call for call in self.carrying_cost if call not in rereads.values()]
        files, spent = _split_files_from_spent(calls)
        for call in spent:
            if call.id not in in_use and env.is_over(call, self.after):
                risk = self._add_carrying_cost(call, env)
                # With a cold cache, a result that stays must be written again.
                rewrite_saved = max(0, self.sizes[call] * costs.write - risk) if costs.cold else 0
                yield Candidate([call], self.carrying_cost[call] + rewrite_saved)
        for path, parts in files.items():
            file = self.risks.files[path]
            idle = env.is_over(file.last_use, self.after)
            for part in parts:
                # Edits always run up a cost, since a new read would stand in for them all.
                if idle or isinstance(part, FileEdit):
                    self._add_carrying_cost(part, env)
                else:
                    self.carrying_cost[part] = 0
            if (idle or path in rereads) and not any(part.id in in_use for part in parts):
                carried = sum(self.carrying_cost[part] for part in parts)
                size = sum(self.sizes[part] for part in parts if isinstance(part, FileRead))
                if path in rereads:
                    # The new read is then sent whole, where a short note would have done.
                    yield Candidate(parts, carried - (0 if costs.cold else size * costs.write))
                elif carried:
                    yield Candidate(parts, carried - self.risks.need_risk(file, size, costs))

    def _add_carrying_cost(self, call: ToolCall, env: Env) -> float:
        """Add one step's cost to the call. Return the risk that it is ever quoted again."""
        size = self.sizes[call]
        risk_ever, risk_now = self.risks.quote_risk(call, size, self.costs, env)
        self.carrying_cost[call] += max(0, size * self.costs.read - risk_now)
        return risk_ever

    def _worth_dropping(
        self, context: Context, candidates: list[Candidate], env: Env
    ) -> list[ToolCall]:
        """Return the calls to remove now.

        An edit uncaches all that follows it, so the choice is how far back to go. Every candidate
        goes from the point at which their savings most exceed the cost of what is uncached.
        """
        if self.costs.cold or not candidates or not self.cached_lengths:
            return [call for candidate in candidates for call in candidate.calls]
        self.positions.update(context.items, env)
        index_of, tokens_before = self.positions.index_of, self.positions.tokens_before
        candidates.sort(key=lambda candidate: -index_of[candidate.calls[0]])
        cached_end = self.cached_lengths[-1]
        system_and_tools = env.tokens(context.with_items(()))
        best_gain = total_saving = 0.0
        best_count = freed = 0
        for taken, (calls, saving) in enumerate(candidates, 1):
            total_saving += saving
            freed += sum(self.sizes[call] for call in calls)
            still_cached = self._cached_items(index_of[calls[0]], env)
            uncached = tokens_before[cached_end] - tokens_before[still_cached] - freed
            if not still_cached:
                uncached += system_and_tools
            gain = total_saving - max(0, uncached) * (self.costs.write - self.costs.read)
            if gain > best_gain:
                best_gain, best_count = gain, taken
        return [call for candidate in candidates[:best_count] for call in candidate.calls]

    def _cached_items(self, first_change: int, env: Env) -> int:
        """Return how many items would still be cached after a change at this index."""
        if env.cache.rule == "block":
            return first_change
        prompts = bisect_right(self.cached_lengths, first_change)
        return self.cached_lengths[prompts - 1] if prompts else 0

    def _forget_broken_prefixes(self, context: Context) -> None:
        """Forget the cached prompts that the context does not start with."""
        same = _shared_length(self.sent, context.items)
        del self.cached_lengths[bisect_right(self.cached_lengths, same) :]

    def _with_markers(self, context: Context, env: Env) -> Context:
        """Record the context as sent, and return it with any cache markers that it needs.

        A breakpoint cache looks only a little way back, so a marker points it at what it still
        holds.
        """
        self._forget_broken_prefixes(context)
        hit = self.cached_lengths[-1] if self.cached_lengths else 0
        self.sent = items = context.items
        self.cached_lengths.append(len(items))
        new_blocks = 2 * (len(items) - hit)  # A tool call and its result are a block each.
        if env.cache.rule != "breakpoint" or new_blocks < env.cache.lookback:
            return context
        return context.with_items([*items[:hit], CacheMarker(), *items[hit:], CacheMarker()])


def _current_costs(context: Context, env: Env) -> Costs:
    tokens = env.tokens(context)
    cache = env.cache
    rates = env.prices.at(tokens) if env.prices and env.prices.input else None
    read, write = (rates.cached, rates.input) if rates else (ASSUMED_READ_PRICE, 1)
    if rates and cache.rule == "breakpoint" and cache.bills_writes:
        write = rates.cache_write
    read = write if cache.rule == "none" else read
    return Costs(read, write, tokens * read, cold=env.idle > cache.lifetime)


def _shared_length(old: tuple[Item, ...], new: tuple[Item, ...]) -> int:
    """Return how many items both start with."""
    if new[: len(old)] == old:
        return len(old)
    differences = compress(count(), map(is_not, old, new))
    return next(differences, len(new))


def _size(item: Item, env: Env) -> int:
    if isinstance(item, ToolCall):
        return env.tokens(item) + env.tokens(item.arguments) + CALL_FRAMING_TOKENS
    return env.tokens(item)


def _paths(call: ToolCall) -> tuple[str, ...]:
    if isinstance(call, FileEdit):
        return call.paths
    return (call.path,) if isinstance(call, FileRead) else ()


def _ids_in_use(context: Context) -> set[str]:
    """Return the ids of the newest results, and the newest tool output, since the user spoke."""
    last_user_turn = max((message.turn for message in context.of(User)[-1:]), default=0)
    calls = [call for call in context.of(ToolCall) if call.turn >= last_user_turn]
    scripted = [call for call in calls if not call.refetched]
    commands = [call for call in scripted if isinstance(call, Command)]
    batches = {call.batch for call in (*calls[-1:], *scripted[-1:], *commands[-1:])}
    return {call.id for call in calls if call.batch in batches}


def _split_files_from_spent(
    calls: list[ToolCall],
) -> tuple[dict[str, list[ToolCall]], list[ToolCall]]:
    """Return the reads and edits by which each file is known, and then all the other calls."""
    newest = {read.view: read for read in calls if isinstance(read, FileRead) and read.intact}
    by_file: dict[str, list[ToolCall]] = defaultdict(list)
    spent = []
    for call in calls:
        if isinstance(call, FileRead) and newest.get(call.view) is call:
            by_file[call.path].append(call)
        elif isinstance(call, FileEdit) and (
            held := [path for path in call.paths if path in by_file]
        ):
            by_file[held[0]].append(call)
        else:
            spent.append(call)
    return by_file, spent


def _repeats(context: Context, *, through_edits: bool) -> list[FileRead]:
    """Return the repeated reads, except those that the agent had to fetch again."""
    return [
        read for read in context.repeated_reads(through_edits=through_edits) if not read.refetched
    ]


def _without_repeats(context: Context) -> Context:
    """Replace each repeated read by a short note."""
    context = context.clear(_repeats(context, through_edits=False), "Unchanged.")
    return context.clear(_repeats(context, through_edits=True), "As edited above.")


def _fit_window(context: Context, in_use: set[str], env: Env) -> Context:
    """Make the context fit by removing spent results, then files, replies and user messages."""
    room = env.limit - env.reply_tokens
    if env.tokens(context) <= room:
        return context
    calls = context.of(ToolCall)
    by_file, spent = _split_files_from_spent(calls)
    just_read = {call.path for call in calls if call.id in in_use and isinstance(call, FileRead)}
    files = [part for path, parts in by_file.items() if path not in just_read for part in parts]
    for group in (spent, files):
        context = context.remove(call for call in group if call.id not in in_use)
        if env.tokens(context) <= room:
            return context
    for kind in (Reply, User, Item):
        excess = env.tokens(context) - int(room * FILL_AFTER_OVERFLOW)
        old = [
            item
            for item in context.of(kind)
            if item.turn != env.turn and not isinstance(item, ToolCall)
        ]
        freed = [0, *accumulate(map(env.tokens, old))]
        context = context.remove(old[: bisect_right(freed, excess)])
        if env.tokens(context) <= room:
            break
    return context
