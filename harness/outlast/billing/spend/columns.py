"""Reduces a log to a few columns of figures, which a worker process can send back quickly.

A column has one entry for each billed call. A log's columns depend on no other log: copies of calls
are found when the columns are added up.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from outlast.billing.spend.contents import ItemName, PromptChanges, prompt_changes
from outlast.billing.spend.items import ItemKind, argument_costs, itemiser
from outlast.llm.providers.price_book import UNNAMED, PriceBook, maker_name
from outlast.logs.sessions.charges import Charge, CostByCharge, charges, prices_of
from outlast.logs.sessions.copies import CallFingerprint, fingerprints
from outlast.logs.sessions.period import local_days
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


class Premium(NamedTuple):
    """The dollars that one call paid above standard prices."""

    reason: str
    """A service tier, or `REGIONAL`."""
    dollars: float
    is_assumed: bool


@dataclass(slots=True)
class CallActivity:
    """What --split counts at one call."""

    cost_at_split: float
    """What the call would have cost at the prices of the split's date."""
    is_step: bool = False
    user_messages: int = 0
    compactions: int = 0
    """The user's messages and the compactions since the call before."""


@dataclass
class LogColumns:
    """One log's calls, with what the bill needs to know of the log itself."""

    format: str
    session: str
    project: str
    title: str
    path: Path
    times_without_usage: list[float | None]
    estimates: list[EstimatedCompaction]
    faults: list[str]
    has_only_totals: bool
    unlogged_tokens: int

    fingerprints: list[CallFingerprint]
    times: list[float | None]
    days: list[str]
    models: list[str]
    """The name under which a --prices file gives each call's model and tier."""
    tallies: dict[str, Sequence[float]]
    """A column for each field of `UsageTally`."""
    charges: list[Sequence[float]]
    """A column for each field of `CostByCharge`."""
    changes: list[PromptChanges]
    """The changes of each transcript in turn."""
    premiums: dict[int, list[Premium]]
    """The premiums of the few calls that have any, by their position."""
    priced_models: set[tuple[str, str]] = field(default_factory=set)
    """Each model and tier that was looked up in the price book, if there is a --prices file."""
    argument_costs: list[list[tuple[ItemName, float]]] = field(default_factory=list)
    """This column is filled only for `--by tool` and `--by file`."""
    activity: list[CallActivity] = field(default_factory=list)
    """This column is filled only for --split."""


def columns_of(
    log: Log, book: PriceBook, items: ItemKind | None, split: float | None
) -> LogColumns:
    """Returns the log's columns. Those of tools, files and --split are made only if wanted."""
    itemise = itemiser(log, items) if items else None
    by_transcript = {transcript: [*charges(transcript, book)] for transcript in log.transcripts}
    charged = [*chain(*by_transcript.values())]
    calls = [charge.call for charge in charged]
    costs = [charge.dollars or _NO_COST for charge in charged]
    times = [call.time for call in calls]
    columns = LogColumns(
        format=log.format,
        session=log.session or str(log.path),
        project=log.project,
        title=log.title,
        path=log.path,
        times_without_usage=[call.time for call in {*log.billed}.difference(calls)],
        estimates=log.estimates,
        faults=log.faults,
        has_only_totals=log.has_only_totals,
        unlogged_tokens=log.unlogged_tokens,
        fingerprints=fingerprints(calls),
        times=times,
        days=local_days(times),
        models=[model_name(call.model, call.tier) for call in calls],
        tallies=_tallies(charged, costs),
        charges=[*zip(*costs, strict=True)],
        changes=[
            prompt_changes(transcript, its_charges, itemise)
            for transcript, its_charges in by_transcript.items()
            if its_charges
        ],
        premiums=_premiums_by_position(charged, book),
    )
    if book.user_prices:
        priced = (charge.call for charge in charged if charge.prices)
        columns.priced_models = {(call.model, call.priced_tier) for call in priced}
    if itemise:
        columns.argument_costs = [argument_costs(charge, itemise) for charge in charged]
    if split is not None:
        activity = {charge.call: CallActivity(_cost_at(split, charge, book)) for charge in charged}
        for transcript in log.transcripts:
            is_the_users = transcript is log.main and not log.is_subagent
            _count_events(transcript, activity, is_the_users)
        columns.activity = [activity[call] for call in calls]
    return columns


@lru_cache
def model_name(model: str, tier: str) -> str:
    """Returns the name under which a --prices file gives this model and tier."""
    return (maker_name(model) or UNNAMED) + (f":{tier}" if tier else "")


def _tallies(charged: list[Charge], costs: list[CostByCharge]) -> dict[str, Sequence[float]]:
    usages = [charge.call.usage for charge in charged]
    return {
        "calls": [1] * len(charged),
        "prompt_tokens": [usage.prompt_tokens or 0 for usage in usages],
        "cached_tokens": [usage.cached_tokens or 0 for usage in usages],
        "cache_write_tokens": [usage.cache_write_tokens or 0 for usage in usages],
        "output_tokens": [charge.output_tokens for charge in charged],
        "input_cost": [cost.input for cost in costs],
        "cost": [*map(sum, costs)],
        "unpriced_calls": [charge.dollars is None for charge in charged],
        "estimated_output_calls": [charge.estimated for charge in charged],
    }


def _premiums_by_position(charged: list[Charge], book: PriceBook) -> dict[int, list[Premium]]:
    places = {(charge.call.model, charge.call.region) for charge in charged}
    is_any_regional = any(book.premium(model, "", region) > 1 for model, region in places)
    return {
        position: _premiums(charge, book)
        for position, charge in enumerate(charged)
        if is_any_regional or charge.call.tier or charge.call.asked_tier
    }


def _premiums(charge: Charge, book: PriceBook) -> list[Premium]:
    """Returns what a call paid above standard prices, for its region and for its service tier."""
    call, tier = charge.call, charge.call.priced_tier
    if charge.dollars is None or charge.prices is None:
        return []
    cost = sum(charge.dollars)
    factor = book.premium(call.model, tier, call.region)
    premiums = [Premium(REGIONAL, cost - cost / factor, False)] if factor > 1 else []
    standard = book.prices(call.model, time=call.time, region=call.region) if tier else None
    if standard is None or standard.input >= charge.prices.input:
        return premiums
    standard_cost = standard.cost(replace(call.usage, output_tokens=charge.output_tokens))
    return [*premiums, Premium(tier, (cost - standard_cost) / factor, not call.tier)]


def _count_events(
    transcript: Transcript, activity: dict[ModelCall, CallActivity], is_the_users: bool
) -> None:
    """Counts each user message and compaction in the activity of the call that follows it.

    Messages that one call answers together count as one, since agents also send their own notes,
    such as AGENTS.md, in the user's role.
    """
    has_message, compactions, step = False, 0, None
    for event in transcript.events:
        if isinstance(event, UserMessage):
            has_message |= is_the_users and not event.injected
        elif isinstance(event, LoggedCompaction):
            compactions += 1
        elif event in activity:
            step = activity[event]
            step.is_step, step.user_messages, step.compactions = True, int(has_message), compactions
            has_message, compactions = False, 0
    if step:
        step.compactions += compactions


def _cost_at(time: float, charge: Charge, book: PriceBook) -> float:
    """Returns a call's cost at the prices of another time, or its own cost if there are none."""
    prices = prices_of(charge.call, book, time) if charge.prices else None
    if prices is None or prices == charge.prices:
        return sum(charge.dollars or _NO_COST)
    return prices.cost(replace(charge.call.usage, output_tokens=charge.output_tokens))
