"""Reduces a log to one small row for each call, which a worker process can send back quickly.

A log's rows depend on no other log. Copies of calls are found when the rows are added up.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import repeat
from pathlib import Path

from msgspec import Struct

from outlast.billing.spend.contents import ItemName, PromptChange, prompt_changes
from outlast.billing.spend.items import ItemKind, argument_costs, itemiser
from outlast.llm.providers.price_book import UNNAMED, PriceBook, maker_name
from outlast.logs.sessions.charges import Charge, CostByCharge, charges, prices_of
from outlast.logs.sessions.copies import CallFingerprint, fingerprint
from outlast.logs.sessions.period import local_day
from outlast.logs.sessions.transcript import (
    EstimatedCompaction,
    Log,
    LoggedCompaction,
    ModelCall,
    Transcript,
    UserMessage,
)

REGIONAL = "regional"
_NO_COST = CostByCharge()


class CallRow(Struct):
    """One billed call."""

    fingerprint: CallFingerprint
    time: float | None
    model: str
    """The name under which a --prices file gives the call's model and tier."""
    day: str
    tally: tuple[float, ...]
    """The values of a `UsageTally` of this call alone."""
    charges: tuple[float, ...]
    """The values of its `CostByCharge`."""
    change: PromptChange
    premiums: Sequence[tuple[str, float, bool]] = ()
    """Each tier or `REGIONAL` with its dollars above standard prices, and whether it is assumed."""
    argument_costs: Sequence[tuple[ItemName, float]] = ()
    user_messages: int = 0
    compactions: int = 0
    """The user's messages and the compactions since the call before."""
    is_step: bool = False
    cost_at_split: float = 0
    """What the call would have cost at the prices of the date that --split names."""


@dataclass
class LogRows:
    """One log's calls, with what the bill needs to know of the log itself."""

    format: str
    session: str
    project: str
    title: str
    path: Path
    transcripts: list[list[CallRow]]
    times_without_usage: list[float | None]
    priced_models: set[tuple[str, str]]
    """Each model and tier that was looked up in the price book."""
    estimates: list[EstimatedCompaction]
    faults: list[str]
    has_only_totals: bool
    unlogged_tokens: int


def rows_of(log: Log, book: PriceBook, items: ItemKind | None, split: float | None) -> LogRows:
    """Returns the log's rows. Those of tools or files, and of --split, are made only if wanted."""
    itemise = itemiser(log, items) if items else None
    transcripts = []
    priced_models = set()
    for transcript in log.transcripts:
        charged = [*charges(transcript, book)]
        changes = prompt_changes(transcript, charged, itemise)
        rows = [*map(_row, charged, changes, repeat(book))]
        if itemise:
            for row, charge in zip(rows, charged, strict=True):
                row.argument_costs = argument_costs(charge, itemise)
        if split is not None:
            rows_by_call = {charge.call: row for charge, row in zip(charged, rows, strict=True)}
            is_the_users = transcript is log.main and not log.is_subagent
            _count_events(transcript, rows_by_call, is_the_users)
            for charge in charged:
                rows_by_call[charge.call].cost_at_split = _cost_at(split, charge, book)
        if book.user_prices:
            priced_models |= {(c.call.model, c.call.priced_tier) for c in charged if c.prices}
        transcripts.append(rows)
    usages = ((call.time, call.usage) for call in log.billed)
    return LogRows(
        format=log.format,
        session=log.session or str(log.path),
        project=log.project,
        title=log.title,
        path=log.path,
        transcripts=transcripts,
        times_without_usage=[
            t for t, used in usages if not (used.prompt_tokens or used.billed_cost)
        ],
        priced_models=priced_models,
        estimates=log.estimates,
        faults=log.faults,
        has_only_totals=log.has_only_totals,
        unlogged_tokens=log.unlogged_tokens,
    )


@lru_cache
def model_name(model: str, tier: str) -> str:
    """Returns the name under which a --prices file gives this model and tier."""
    return (maker_name(model) or UNNAMED) + (f":{tier}" if tier else "")


def _row(charge: Charge, change: PromptChange, book: PriceBook) -> CallRow:
    call, dollars = charge.call, charge.dollars or _NO_COST
    usage = call.usage
    tally = (
        1,
        usage.prompt_tokens or 0,
        usage.cached_tokens or 0,
        usage.cache_write_tokens or 0,
        charge.output_tokens,
        dollars.input,
        sum(dollars),
        charge.dollars is None,
        charge.estimated,
    )
    model, day = model_name(call.model, call.tier), local_day(call.time)
    row = CallRow(fingerprint(call), call.time, model, day, tally, tuple(dollars), change)
    if call.tier or call.asked_tier or book.premium(call.model, "", call.region) > 1:
        row.premiums = _premiums(charge, book)
    return row


def _premiums(charge: Charge, book: PriceBook) -> list[tuple[str, float, bool]]:
    """Returns what a call paid above standard prices, for its region and for its service tier."""
    call, tier = charge.call, charge.call.priced_tier
    if charge.dollars is None or charge.prices is None:
        return []
    cost = sum(charge.dollars)
    factor = book.premium(call.model, tier, call.region)
    premiums = [(REGIONAL, cost - cost / factor, False)] if factor > 1 else []
    standard = book.prices(call.model, time=call.time, region=call.region) if tier else None
    if standard is None or standard.input >= charge.prices.input:
        return premiums
    standard_cost = standard.cost(replace(call.usage, output_tokens=charge.output_tokens))
    return [*premiums, (tier, (cost - standard_cost) / factor, not call.tier)]


def _count_events(
    transcript: Transcript, rows: dict[ModelCall, CallRow], is_the_users: bool
) -> None:
    """Puts each user message and compaction on the row of the call that follows it.

    Messages that one call answers together count as one, since agents also send their own notes,
    such as AGENTS.md, in the user's role.
    """
    has_message, compactions, row = False, 0, None
    for event in transcript.events:
        if isinstance(event, UserMessage):
            has_message |= is_the_users and not event.injected
        elif isinstance(event, LoggedCompaction):
            compactions += 1
        elif event in rows:
            row = rows[event]
            row.is_step, row.user_messages, row.compactions = True, int(has_message), compactions
            has_message, compactions = False, 0
    if row:
        row.compactions += compactions


def _cost_at(time: float, charge: Charge, book: PriceBook) -> float:
    """Returns a call's cost at the prices of another time, or its own cost if there are none."""
    prices = prices_of(charge.call, book, time) if charge.prices else None
    if prices is None or prices == charge.prices:
        return sum(charge.dollars or _NO_COST)
    return prices.cost(replace(charge.call.usage, output_tokens=charge.output_tokens))
