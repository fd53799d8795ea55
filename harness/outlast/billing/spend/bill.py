"""Adds up the billed calls in a set of logs, by session, project, model, day and agent."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, compress
from operator import add, mul
from typing import Any

from outlast.billing.spend.columns import LogColumns, columns_of, model_name
from outlast.billing.spend.contents import KINDS, ItemName, PromptChanges, TokenCosts, token_costs
from outlast.billing.spend.items import ItemCost, ItemKind
from outlast.io.write.terminal import warn
from outlast.llm.providers.price_book import PriceBook
from outlast.logs.sessions.charges import CostByCharge
from outlast.logs.sessions.copies import SeenCalls
from outlast.logs.sessions.discovery import LogFinder, SkippedFile
from outlast.logs.sessions.period import Period, local_day
from outlast.logs.sessions.transcript import EstimatedCompaction
from outlast.logs.sessions.workers import gc_paused

_MOST_WARNINGS = 10
_UNSPLIT = CostByCharge._fields.index("unsplit")


@dataclass(slots=True)
class UsageTally:
    """The totals of a group of calls. The costs leave out calls that have no price.

    The field names are keys in the JSON and CSV output.
    """

    calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    input_cost: float = 0
    cost: float = 0
    unpriced_calls: int = 0
    estimated_output_calls: int = 0

    def add(self, other: "UsageTally") -> None:
        """Adds another group's totals to these."""
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


@dataclass(slots=True)
class Session:
    """One session of an agent with its totals, which may come from several log files."""

    session: str
    agent: str
    project: str
    title: str
    path: str
    started: float | None = None
    model: str = ""
    """The model that cost the most."""
    tally: UsageTally = field(default_factory=UsageTally)


@dataclass(slots=True)
class SessionActivity:
    """What happened in one session, for --split to compare."""

    user_messages: int = 0
    steps: int = 0
    compactions: int = 0
    calls_after_split: int = 0
    cost_at_split: float = 0
    """What the session would have cost at the prices of the split's date."""
    calls_by_model: Counter[str] = field(default_factory=Counter)


@dataclass
class Bill:
    """The totals of all logs, their breakdowns, and counts of what was left out."""

    total: UsageTally = field(default_factory=UsageTally)
    by_charge: CostByCharge = field(default_factory=CostByCharge)
    estimated_compactions: UsageTally = field(default_factory=UsageTally)
    """The number and cost of the compactions that no log records. `total.cost` includes it."""
    by_content: dict[str, float] = field(default_factory=lambda: dict.fromkeys(KINDS, 0.0))
    sessions: dict[tuple[str, str], Session] = field(default_factory=dict)
    """The key is the log's format and the session's id."""
    items: defaultdict[ItemName, ItemCost] = field(default_factory=lambda: defaultdict(ItemCost))
    """The cost of each tool or each file, if either was asked for."""
    split: float | None = None
    activity: defaultdict[tuple[str, str], SessionActivity] = field(
        default_factory=lambda: defaultdict(SessionActivity)
    )
    """What happened in each of `sessions`, if there is a time to `split` at."""
    groups: defaultdict[str, defaultdict[str, UsageTally]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(UsageTally))
    )
    """The totals by "project", "model", "day" and "agent", as in `groups["model"][name]`."""
    recorded: Counter[str] = field(default_factory=Counter)
    """For each model without a price, the number of calls counted at the log's own cost."""
    premiums: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """The dollars that were paid above standard prices, by service tier or `REGIONAL`."""
    assumed_tiers: set[str] = field(default_factory=set)
    """The tiers that are priced as they were asked for, since a log does not say what it got."""
    copies: int = 0
    """The number of calls left out because another log holds them too."""
    undated: int = 0
    """The number of calls left out because a period was asked for and they have no time."""
    without_usage: int = 0
    from_totals: int = 0
    """The number of calls whose usage is a share of a session's total."""
    unlogged_tokens: int = 0
    """Prompt tokens in the agents' own totals that no logged call accounts for."""
    skipped: list[SkippedFile] = field(default_factory=list)

    def charges(self) -> dict[str, float]:
        """Returns the total cost by charge. The estimate is listed only if there is one."""
        estimate = self.estimated_compactions.cost
        return self.by_charge._asdict() | ({"estimated_compactions": estimate} if estimate else {})


@gc_paused()
def add_up(
    search: LogFinder,
    book: PriceBook,
    period: Period,
    *,
    items: ItemKind | None = None,
    split: float | None = None,
    jobs: int = 1,
) -> Bill:
    """Returns the bill for the calls within `period` in every log that `search` finds."""
    bill = Bill(skipped=search.skipped, split=split)
    seen = SeenCalls()
    log_count = fault_count = 0
    estimates: dict[EstimatedCompaction, Session] = {}
    for log in search.map(partial(columns_of, book=book, items=items, split=split), jobs):
        if not log.times:
            search.skip(log.path, "this log records no token usage, so its cost is not known.")
            continue
        log_count += 1
        _add_log(bill, log, seen, period)
        for model, tier in log.priced_models:
            book.prices(model, tier)  # A worker's copy of the book cannot mark an entry as used.
        for estimate in log.estimates:
            estimates.setdefault(estimate, _new_session(log))
        for fault in log.faults:
            fault_count += 1
            if fault_count <= _MOST_WARNINGS:
                warn(f"{log.path}: {fault}")
    if fault_count > _MOST_WARNINGS:
        warn(f"and {fault_count - _MOST_WARNINGS:,} more like these.")
    if not log_count:
        raise search.nothing_found()
    # Estimates come last, since any later log may hold the real call.
    for estimate, session in estimates.items():
        if period.holds(estimate.latest) and not seen.holds_real_call(estimate):
            _add_estimate(bill, estimate, session, book)
    book.warn_of_unused_entries()
    return bill


def _add_log(bill: Bill, log: LogColumns, seen: SeenCalls, period: Period) -> None:
    """Adds those of a log's calls that are in the period, and that no earlier log held."""
    positions = range(len(log.times))
    copies = seen.copies_among(log.fingerprints, log.format)
    bill.copies += len(copies)
    counts = [position not in copies for position in positions]
    if period != Period():
        bill.undated += sum(time is None for time in compress(log.times, counts))
        counts = [new and period.holds(time) for time, new in zip(log.times, counts, strict=True)]
    if not (counted := [*compress(positions, counts)]):
        return
    start = 0
    for changes in log.changes:
        end = start + len(changes.new_rates)
        _add_contents(bill, changes, counts[start:end])
        _add_argument_costs(bill, compress(log.argument_costs[start:end], counts[start:end]))
        start = end
    _add_to_groups(bill, log, counted)
    totals = zip(log.charges, bill.by_charge, strict=True)
    bill.by_charge = CostByCharge(*(sum(compress(new, counts), total) for new, total in totals))
    _add_caveats(bill, log, counts)
    bill.without_usage += sum(map(period.holds, log.times_without_usage))
    if bill.split is not None:
        _add_activity(bill.activity[log.format, log.session], log, counted, bill.split)


def _add_contents(bill: Bill, changes: PromptChanges, counts: list[bool]) -> None:
    """Shares the cost of a transcript's counted calls among kinds of content, tools and files."""
    costs = token_costs(changes, counts)
    # The sums go backward, as the costs were worked out.
    token_cost = [*map(add, costs.sending, costs.carrying)][::-1]
    opening_cost = [*map(add, costs.sending, costs.carrying_as_opening)][::-1]
    for kind, tokens in zip(KINDS, changes.new, strict=True):
        rates = opening_cost if kind == "opening_prompt" else token_cost
        bill.by_content[kind] += sum(map(mul, reversed(tokens), rates))
    if any(changes.items) or any(changes.resent_items):
        _add_items(bill, changes, costs, counts)


def _add_items(bill: Bill, changes: PromptChanges, costs: TokenCosts, counts: list[bool]) -> None:
    for position in reversed(range(len(counts))):
        sending, carrying = costs.sending[position], costs.carrying[position]
        for name, size in changes.items[position]:
            item = bill.items[name]
            item.tokens += size * counts[position]
            item.sending_cost += size * sending
            item.carrying_cost += size * carrying
        for name, size in changes.resent_items[position]:
            bill.items[name].carrying_cost += size * (sending + carrying)


def _add_argument_costs(bill: Bill, calls: Iterable[list[tuple[ItemName, float]]]) -> None:
    for name, cost in chain.from_iterable(calls):
        bill.items[name].calls += 1
        bill.items[name].output_cost += cost


def _add_to_groups(bill: Bill, log: LogColumns, counted: list[int]) -> None:
    """Adds the calls at these positions to the total, to their session and to their groups."""
    session = _listed_session(bill, _new_session(log))
    times = [session.started, *(log.times[position] for position in counted)]
    session.started = min(filter(None, times), default=None)

    # Calls are summed by model and day first, so that each group is updated only a few times.
    groups = defaultdict(list)
    for position in counted:
        groups[log.models[position], log.days[position]].append(position)
    tallies = {key: _tally_of(log, positions) for key, positions in groups.items()}
    for (model, day), tally in tallies.items():
        _add_tally(bill, session, model, day, tally)
    if not session.model:
        session.model, _ = max(tallies, key=lambda key: tallies[key].cost)


def _tally_of(log: LogColumns, positions: list[int]) -> UsageTally:
    sums: dict[str, Any] = {
        name: sum([column[position] for position in positions])
        for name, column in log.tallies.items()
    }
    return UsageTally(**sums)


def _add_activity(
    activity: SessionActivity, log: LogColumns, counted: list[int], split: float
) -> None:
    for position in counted:
        call = log.activity[position]
        activity.user_messages += call.user_messages
        activity.steps += call.is_step
        activity.compactions += call.compactions
        activity.cost_at_split += call.cost_at_split
        activity.calls_after_split += (log.times[position] or 0) >= split
        activity.calls_by_model[log.models[position]] += 1


def _new_session(log: LogColumns) -> Session:
    return Session(log.session, log.format, log.project, log.title, str(log.path))


def _listed_session(bill: Bill, session: Session) -> Session:
    """Returns the bill's entry for a session, which is added if it is new."""
    return bill.sessions.setdefault((session.agent, session.session), session)


def _add_tally(bill: Bill, session: Session, model: str, day: str, tally: UsageTally) -> None:
    bill.total.add(tally)
    session.tally.add(tally)
    bill.groups["model"][model].add(tally)
    bill.groups["day"][day].add(tally)
    bill.groups["project"][session.project].add(tally)
    bill.groups["agent"][session.agent].add(tally)


def _add_estimate(
    bill: Bill, estimate: EstimatedCompaction, session: Session, book: PriceBook
) -> None:
    """Adds a compaction's estimated cost. The calls and the tokens stay as they were logged."""
    model, tier, time = estimate.model, estimate.tier, estimate.latest
    if prices := book.prices(model, tier, time=time, region=estimate.region):
        tally = UsageTally(cost=prices.cost(estimate.usage))
        bill.estimated_compactions.add(replace(tally, calls=1))
        session = _listed_session(bill, session)
        _add_tally(bill, session, model_name(model, tier), local_day(time), tally)
        if bill.split is not None:
            then = book.prices(model, tier, time=bill.split, region=estimate.region) or prices
            bill.activity[session.agent, session.session].cost_at_split += then.cost(estimate.usage)


def _add_caveats(bill: Bill, log: LogColumns, counts: list[bool]) -> None:
    """Counts what makes a log's dollars uncertain, for the notes under the tables."""
    logged_costs = compress(log.charges[_UNSPLIT], counts)
    at_logged_cost = [*compress(compress(log.models, counts), logged_costs)]
    bill.recorded.update(at_logged_cost)
    for position, premiums in log.premiums.items():
        for premium in premiums if counts[position] else ():
            bill.premiums[premium.reason] += premium.dollars
            if premium.is_assumed:
                bill.assumed_tiers.add(premium.reason)
    if log.has_only_totals:
        bill.from_totals += sum(counts)
    # The agent's own cost already covers the calls that it does not log.
    if not at_logged_cost:
        bill.unlogged_tokens += log.unlogged_tokens
