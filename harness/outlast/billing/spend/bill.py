"""Every billed call in a set of logs, counted once and priced."""

import gc
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from outlast.billing.spend.contents import KINDS, content_costs
from outlast.io.write.terminal import warn
from outlast.llm.providers.price_book import PriceBook, maker_name
from outlast.logs.sessions.charges import Biller, Charge, CostByCharge
from outlast.logs.sessions.discovery import LogFinder, SkippedFile
from outlast.logs.sessions.period import Period, local_day
from outlast.logs.sessions.transcript import Log

_MOST_WARNINGS = 10


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Logs hold no cycles, and looking for some in their records would take much of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@dataclass(slots=True)
class UsageTally:
    """The fields are keys in JSON. Dollars leave out the calls that have no price."""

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
        usage, dollars = charge.call.usage, charge.dollars or CostByCharge()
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
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


@dataclass(slots=True)
class Session:
    session: str
    agent: str
    project: str
    title: str
    path: str
    started: float | None = None
    model: str = ""
    """The one that cost the most."""
    tally: UsageTally = field(default_factory=UsageTally)


@dataclass
class Bill:
    total: UsageTally = field(default_factory=UsageTally)
    by_charge: CostByCharge = field(default_factory=CostByCharge)
    by_content: dict[str, float] = field(default_factory=lambda: dict.fromkeys(KINDS, 0.0))
    sessions: dict[tuple[str, str], Session] = field(default_factory=dict)
    groups: defaultdict[str, defaultdict[str, UsageTally]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(UsageTally))
    )
    """By project, model, day and agent."""
    recorded: Counter[str] = field(default_factory=Counter)
    """The calls of each model whose cost is the log's own."""
    surcharge: Counter[str] = field(default_factory=Counter)
    """What each tier that a setting asked for would add, in millionths of a dollar."""
    copies: int = 0
    undated: int = 0
    without_usage: int = 0
    unlogged_tokens: int = 0
    skipped: list[SkippedFile] = field(default_factory=list)


@_without_collecting()
def add_up(search: LogFinder, book: PriceBook, period: Period) -> Bill:
    bill, biller = Bill(skipped=search.skipped), Biller(book)
    logs = warnings = 0
    for log in search.logs():
        if not any(call.usage.prompt_tokens or call.usage.billed_cost for call in log.billed):
            search.skip(log.path, "this log records no token usage, so its cost is not known.")
            continue
        logs += 1
        _add_log(bill, log, biller, period)
        for warning in log.faults:
            if (warnings := warnings + 1) <= _MOST_WARNINGS:
                warn(f"{log.path}: {warning}")
    if warnings > _MOST_WARNINGS:
        warn(f"and {warnings - _MOST_WARNINGS:,} more like these.")
    if not logs:
        raise search.nothing_found()
    bill.copies = biller.copies
    return bill


def _add_log(bill: Bill, log: Log, biller: Biller, period: Period) -> None:
    counted: list[Charge] = []
    always = period.holds(None)
    for transcript, charges in biller.charges(log):
        within = charges if always else [each for each in charges if period.holds(each.call.time)]
        bill.undated += 0 if always else sum(each.call.time is None for each in charges)
        counted += within
        for kind, cost in zip(KINDS, content_costs(transcript, within), strict=True):
            bill.by_content[kind] += cost
    if not counted:
        return
    name = log.session or str(log.path)
    new = Session(name, log.format, log.project, log.title, str(log.path))
    session = bill.sessions.setdefault((log.format, name), new)
    times = [time for time in (session.started, *(c.call.time for c in counted)) if time]
    session.started = min(times, default=None)
    parts: defaultdict[tuple[str, str, str], UsageTally] = defaultdict(UsageTally)
    for charge in counted:
        call = charge.call
        parts[call.model, call.tier, local_day(call.time)].count(charge)
        if charge.dollars and charge.dollars.unsplit:
            bill.recorded[_model_name(call.model, call.tier)] += 1
        if call.asked_tier and not call.tier:
            bill.surcharge[call.asked_tier] += round(1e6 * _surcharge(charge, biller.book))
    for (model, tier, day), tally in parts.items():
        groups = {"model": _model_name(model, tier), "day": day}
        groups |= {"project": session.project, "agent": log.format}
        for each in (
            bill.total,
            session.tally,
            *(bill.groups[by][key] for by, key in groups.items()),
        ):
            each.add(tally)
    session.model = session.model or _model_name(*max(parts, key=lambda key: parts[key].cost)[:2])
    priced = (charge.dollars for charge in counted if charge.dollars)
    bill.by_charge = CostByCharge(*map(sum, zip(bill.by_charge, *priced, strict=True)))
    bill.without_usage += sum(
        period.holds(c.time)
        for c in log.billed
        if not (c.usage.prompt_tokens or c.usage.billed_cost)
    )
    bill.unlogged_tokens += log.unlogged_tokens * (
        not any(c.dollars and c.dollars.unsplit for c in counted)
    )


def _model_name(model: str, tier: str) -> str:
    """As --prices takes it."""
    return (maker_name(model) or "unnamed") + (f":{tier}" if tier else "")


def _surcharge(charge: Charge, book: PriceBook) -> float:
    call, usage = charge.call, charge.call.usage
    if not (charge.dollars and (asked := book.tariff(call.model, call.asked_tier))):
        return 0
    counts = (usage.prompt_tokens or 0, usage.cached_tokens or 0, usage.cache_write_tokens or 0)
    return asked.prices.cost(*counts, charge.output_tokens) - sum(charge.dollars)
