"""Adds up the billed calls in a set of logs, by session, project, model, day and agent."""

import gc
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from outlast.billing.spend.contents import KINDS, content_costs
from outlast.io.write.terminal import warn
from outlast.llm.providers.price_book import UNNAMED, PriceBook, maker_name
from outlast.logs.sessions.charges import Biller, Charge, CostByCharge
from outlast.logs.sessions.discovery import LogFinder, SkippedFile
from outlast.logs.sessions.period import Period, local_day
from outlast.logs.sessions.transcript import EstimatedCompaction, Log, ModelCall

REGIONAL = "regional"
_MOST_WARNINGS = 10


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

    def count(self, charge: Charge) -> None:
        """Adds one call to the totals."""
        usage = charge.call.usage
        dollars = charge.dollars or CostByCharge()
        self.calls += 1
        self.prompt_tokens += usage.prompt_tokens or 0
        self.cached_tokens += usage.cached_tokens or 0
        self.cache_write_tokens += usage.cache_write_tokens or 0
        self.output_tokens += charge.output_tokens
        self.input_cost += dollars.input
        self.cost += sum(dollars)
        self.unpriced_calls += charge.dollars is None
        self.estimated_output_calls += charge.estimated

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


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Pauses the garbage collector. Logs hold no cycles, and searching for them is slow."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_gc_paused()
def add_up(search: LogFinder, book: PriceBook, period: Period) -> Bill:
    """Returns the bill for the calls within `period` in every log that `search` finds."""
    bill = Bill(skipped=search.skipped)
    biller = Biller(book)
    log_count = fault_count = 0
    estimates: dict[EstimatedCompaction, Session] = {}
    for log in search.logs():
        if not any(map(_has_usage, log.billed)):
            search.skip(log.path, "this log records no token usage, so its cost is not known.")
            continue
        log_count += 1
        _add_log(bill, log, biller, book, period)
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
        if period.holds(estimate.latest) and not biller.seen.holds_real_call(estimate):
            _add_estimate(bill, estimate, session, book)
    bill.copies = biller.copies
    book.warn_of_unused_entries()
    return bill


def _add_log(bill: Bill, log: Log, biller: Biller, book: PriceBook, period: Period) -> None:
    counted: list[Charge] = []
    is_unbounded = period.holds(None)
    for transcript, charges in biller.charges(log):
        if not is_unbounded:
            bill.undated += sum(charge.call.time is None for charge in charges)
            charges = [charge for charge in charges if period.holds(charge.call.time)]
        counted += charges
        for kind, cost in zip(KINDS, content_costs(transcript, charges), strict=True):
            bill.by_content[kind] += cost
    if not counted:
        return
    _add_to_groups(bill, log, counted)
    splits = (charge.dollars for charge in counted if charge.dollars)
    bill.by_charge = CostByCharge(*map(sum, zip(bill.by_charge, *splits, strict=True)))
    _add_caveats(bill, log, counted, book)
    bill.without_usage += sum(
        period.holds(call.time) for call in log.billed if not _has_usage(call)
    )


def _add_to_groups(bill: Bill, log: Log, charges: list[Charge]) -> None:
    """Adds a log's charges to the total, to its session and to each group that they belong to."""
    session = _listed_session(bill, _new_session(log))
    times = [session.started, *(charge.call.time for charge in charges)]
    session.started = min(filter(None, times), default=None)

    # Calls are summed by model, tier and day first, so that each group is updated only a few times.
    tallies: defaultdict[tuple[str, str, str], UsageTally] = defaultdict(UsageTally)
    for charge in charges:
        call = charge.call
        tallies[call.model, call.tier, local_day(call.time)].count(charge)
    for (model, tier, day), tally in tallies.items():
        _add_tally(bill, session, _model_name(model, tier), day, tally)
    if not session.model:
        model, tier, _ = max(tallies, key=lambda key: tallies[key].cost)
        session.model = _model_name(model, tier)


def _new_session(log: Log) -> Session:
    return Session(log.session or str(log.path), log.format, log.project, log.title, str(log.path))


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
        _add_tally(bill, session, _model_name(model, tier), local_day(time), tally)


def _add_caveats(bill: Bill, log: Log, charges: list[Charge], book: PriceBook) -> None:
    """Counts what makes a log's dollars uncertain, for the notes under the tables."""
    uses_logged_cost = False
    for charge in charges:
        call = charge.call
        if charge.dollars and charge.dollars.unsplit:
            uses_logged_cost = True
            bill.recorded[_model_name(call.model, call.tier)] += 1
        if call.priced_tier or book.premium(call.model, "", call.region) > 1:
            _add_premiums(bill, charge, book)
    if log.has_only_totals:
        bill.from_totals += len(charges)
    # The agent's own cost already covers the calls that it does not log.
    if not uses_logged_cost:
        bill.unlogged_tokens += log.unlogged_tokens


def _has_usage(call: ModelCall) -> bool:
    return bool(call.usage.prompt_tokens or call.usage.billed_cost)


def _model_name(model: str, tier: str) -> str:
    """Returns the name under which a --prices file gives this model and tier."""
    return (maker_name(model) or UNNAMED) + (f":{tier}" if tier else "")


def _add_premiums(bill: Bill, charge: Charge, book: PriceBook) -> None:
    """Counts what a call paid above standard prices, for its region and for its service tier."""
    call, tier = charge.call, charge.call.priced_tier
    if charge.dollars is None or charge.prices is None:
        return
    cost = sum(charge.dollars)
    factor = book.premium(call.model, tier, call.region)
    if factor > 1:
        bill.premiums[REGIONAL] += cost - cost / factor
    standard = book.prices(call.model, time=call.time, region=call.region) if tier else None
    if standard is None or standard.input >= charge.prices.input:
        return
    standard_cost = standard.cost(replace(call.usage, output_tokens=charge.output_tokens))
    bill.premiums[tier] += (cost - standard_cost) / factor
    if not call.tier:
        bill.assumed_tiers.add(tier)
