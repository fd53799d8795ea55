"""Checks a nightly run against earlier nights, apart from the provider's prices and luck.

Two things change from night to night through no fault of the arm: prices, and cache misses that
come by chance. So both nights are first costed at tonight's prices, as if each call had hit as
forecast. The misses are then judged separately, against how often earlier nights had them.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from outlast.bench.analysis.accuracy import prediction
from outlast.bench.analysis.confidence import beta_binomial_tail
from outlast.bench.analysis.summary import summarise
from outlast.bench.ledger.folder import Run, StoredTrial
from outlast.bench.ledger.records import CallRecord
from outlast.bench.runner.ledger_line import as_billed
from outlast.gate.check import (
    OLDER_METHOD,
    Check,
    baseline_notes,
    check_trials,
    has_older_method,
    unfinished,
)
from outlast.gate.figures import FigureCheck, Tolerances, check_against_prediction
from outlast.io.write.formatting import fine_percent
from outlast.llm.endpoints.anomalies import TEMPLATE_TOKENS
from outlast.llm.prompt.difference import is_miss
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.families import sibling_model
from outlast.llm.providers.prices import Rates
from outlast.llm.providers.profile import Provider

SIGNIFICANCE = 0.005
"""A night fails if as many misses would come by chance less often than this."""
# These are added to the earlier nights' calls, so that a few clean ones do not prove a cache
# perfect.
_ASSUMED_MISSES, _ASSUMED_HITS = 1, 19
# A change in the ratio of the bill to the known prices is reported if it is larger than this.
_NOTABLE_MARKUP_CHANGE = 0.02


class _MissCounts(NamedTuple):
    calls: int
    """The calls that should have hit the cache."""
    misses: int
    """The calls that got less than the forecast."""
    severe: int
    """The calls that got less than half. These show a change even if a profile is optimistic."""


def check_night(
    run: Run, earlier: Sequence[Run], baseline: Run | None, tolerances: Tolerances
) -> Check:
    """Check tonight's run, which has one provider, against the night that is its `baseline`.

    The `earlier` nights show how often the provider's cache misses by chance.
    """
    (provider,) = run.manifest.providers.values()
    ideal_run = _as_forecast(run, provider)
    ideal_baseline = _as_forecast(baseline, provider) if baseline else None
    checks = check_trials(ideal_run, ideal_baseline, replace(tolerances, drift=None))
    tonight = _count_misses(run.trials, provider)
    before = _count_misses([trial for night in earlier for trial in night.trials], provider)
    baseline_trials = {trial.start.key: trial for trial in baseline.trials} if baseline else {}
    for checked, trial in zip(checks, run.trials, strict=False):
        if unfinished(trial) or not any(call.status == "ok" for call in trial.calls):
            continue
        if tolerances.drift is not None:
            predicted = prediction(trial, provider)
            checked.figures += check_against_prediction(predicted, tolerances.drift)
        if last := baseline_trials.get(trial.start.key):
            misses = _count_misses([trial], provider).misses
            last_misses = _count_misses([last], provider).misses
            fault = _too_many_misses(tonight, before, trial, last) if misses else None
            checked.figures.append(FigureCheck("misses", last_misses, misses, fault))
    notes = list(baseline_notes(ideal_run, ideal_baseline)) if ideal_baseline else []
    if tonight.misses:
        notes.append(_miss_note(tonight, before))
    if baseline:
        notes += _price_notes(run, baseline)
        if has_older_method(baseline, run):
            notes.append(f"{OLDER_METHOD} Tonight replaces it, if tonight ran to its end.")
    return Check(run, baseline, checks, notes)


def _as_forecast(run: Run, provider: Provider) -> Run:
    """The run at this provider's prices, had each call hit as forecast."""
    trials = [
        replace(trial, calls=[_call_as_forecast(call, provider) for call in trial.calls])
        for trial in run.trials
    ]
    providers = {
        name: stored.model_copy(update={"prices": provider.prices})
        for name, stored in run.manifest.providers.items()
    }
    manifest = run.manifest.model_copy(update={"providers": providers})
    return replace(run, manifest=manifest, trials=trials)


def _call_as_forecast(call: CallRecord, provider: Provider) -> CallRecord:
    if not call.sent or call.prompt_tokens is None:
        return call
    if call.purpose == "summary" and call.model != provider.model:
        provider = sibling_model(provider, call.model or "") or provider
    cached = _forecast_hit(call)
    # An arm's own call does not usually ask for a write.
    writes = provider.cache.rule == "breakpoint" and (
        call.purpose != "summary" or call.cache_write_tokens
    )
    written = call.prompt_tokens - cached if writes else 0
    cost = provider.cost(Usage(call.prompt_tokens, cached, written, call.scripted_output_tokens))
    return replace(
        call, cached_tokens=cached, cache_write_tokens=written, cost=cost, work_cost=cost
    )


def _forecast_hit(call: CallRecord) -> int:
    """The cached tokens that were forecast, scaled from our count to the endpoint's."""
    share = (call.predicted_cached_tokens or 0) / max(1, call.local_tokens)
    return round(share * (call.prompt_tokens or 0))


def _count_misses(trials: Iterable[StoredTrial], provider: Provider) -> _MissCounts:
    calls = misses = severe = 0
    for call in (call for trial in trials for call in trial.calls if call.status == "ok"):
        expected = _forecast_hit(call)
        if expected <= TEMPLATE_TOKENS:
            continue
        calls += 1
        # Some providers report no count at all on a miss.
        cached = call.cached_tokens or 0
        if is_miss(cached, expected, provider.cache.block, forecast=True):
            misses += 1
            severe += cached < expected / 2
    return _MissCounts(calls, misses, severe)


def _too_many_misses(
    tonight: _MissCounts, before: _MissCounts, trial: StoredTrial, last: StoredTrial
) -> str | None:
    """The fault in words, if tonight had more misses than chance explains. Otherwise None."""
    for new, old in ((tonight.severe, before.severe), (tonight.misses, before.misses)):
        old_hits = before.calls - old
        chance = beta_binomial_tail(
            new, tonight.calls, alpha=old + _ASSUMED_MISSES, beta=old_hits + _ASSUMED_HITS
        )
        if chance < SIGNIFICANCE:
            old_share = fine_percent(summarise(last).cached_share)
            new_share = fine_percent(summarise(trial).cached_share)
            return (
                f"cached share went from {old_share} to {new_share}: the provider missed on "
                f"{new:,} of tonight's {tonight.calls:,} calls, and {old:,} of {before.calls:,} "
                "on earlier nights, which is too many to be chance"
            )
    return None


def _miss_note(tonight: _MissCounts, before: _MissCounts) -> str:
    earlier = f", and on {before.misses:,} of {before.calls:,} before" if before.calls else ""
    return (
        f"The provider reported less than the forecast hit on {tonight.misses:,} of "
        f"{tonight.calls:,} calls{earlier}."
    )


def _price_notes(run: Run, baseline: Run) -> Iterator[str]:
    """Sentences on how the provider's prices and bills have changed since the baseline."""
    ((name, provider),) = run.manifest.providers.items()
    old_prices, new_prices = baseline.manifest.providers[name].prices, provider.prices
    if old_prices and new_prices and old_prices != new_prices:
        moved = []
        for rate in Rates.model_fields:
            old, new = getattr(old_prices, rate), getattr(new_prices, rate)
            if None not in (old, new) and old != new:
                moved.append(f"{rate} ${old:g} → ${new:g}")
        yield f"News: prices per million tokens moved: {', '.join(moved) or 'in the tiers'}."
    old, new = _markup(baseline, name), _markup(run, name)
    if old and new and abs(new / old - 1) > _NOTABLE_MARKUP_CHANGE:
        yield f"News: the provider's bill went from {old:.2f}× to {new:.2f}× its known prices."
    yield "Both nights are costed at tonight's prices and as if each call had hit as forecast."


def _markup(run: Run, name: str) -> float | None:
    """What the replies billed, for each dollar at the night's own prices."""
    billed = priced = 0.0
    for call in (call for trial in run.trials for call in trial.calls):
        counts = call.prompt_tokens, call.cached_tokens, call.cache_write_tokens, call.output_tokens
        price = as_billed(call, run.manifest.providers[name]).cost(Usage(*counts))
        if call.cost_source == "billed" and call.cost and price:
            billed += call.cost
            priced += price
    return billed / priced if priced else None
