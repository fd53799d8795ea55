"""Adds up the calls in a set of logs into a bill. A call that several logs hold counts once."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from operator import add, mul
from typing import Any

from outlast.billing.spend.bill import Bill, Session, SessionActivity, UsageTally
from outlast.billing.spend.columns import LogColumns, columns_of, model_name
from outlast.billing.spend.contents import KINDS, ItemName, PromptChanges, TokenCosts, token_costs
from outlast.billing.spend.items import ItemKind
from outlast.io.write.terminal import warn
from outlast.llm.providers.price_book import PriceBook
from outlast.logs.sessions.charges import CostByCharge
from outlast.logs.sessions.copies import SeenCalls
from outlast.logs.sessions.discovery import LogFinder
from outlast.logs.sessions.period import Period, local_day
from outlast.logs.sessions.transcript import EstimatedCompaction
from outlast.logs.sessions.workers import gc_paused

_MOST_WARNINGS = 10
_UNSPLIT = CostByCharge._fields.index("unsplit")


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
