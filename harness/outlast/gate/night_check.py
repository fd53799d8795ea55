"""A night against earlier ones, with the provider's prices and luck taken out of what is ours."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from outlast.bench.analysis.accuracy import prediction
from outlast.bench.analysis.summary import summarise
from outlast.bench.ledger.folder import Run, StoredTrial
from outlast.bench.ledger.records import CallRecord
from outlast.bench.runner.caller import as_billed
from outlast.gate.check import Check, check, unfinished
from outlast.gate.figures import FigureCheck, Tolerances, against_prediction, fine_percent
from outlast.llm.endpoints.anomalies import TEMPLATE_TOKENS
from outlast.llm.prompt.difference import is_miss
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.prices import Rates
from outlast.llm.providers.profile import Provider

CHANCE = 0.005
"""A night fails if as many misses would come by chance less often than this."""
# Added to the earlier nights' calls, so that a few clean ones do not prove a cache perfect.
_ASSUMED_MISSES, _ASSUMED_HITS = 1, 19
_OTHER_BILL = 0.02


class _Misses(NamedTuple):
    calls: int
    """Those that should have hit."""
    short: int
    gross: int
    """Those that got less than half. They tell even where a profile always forecasts too much."""


def check_night(
    run: Run, earlier: Sequence[Run], baseline: Run | None, allowed: Tolerances
) -> Check:
    """`run` has one provider. `earlier` are the nights that show how often its cache misses."""
    (provider,) = run.manifest.providers.values()
    steady = baseline and _steadied(baseline, provider)
    found = check(_steadied(run, provider), steady, replace(allowed, drift=None))
    tonight = _misses(run.trials, provider)
    before = _misses([trial for night in earlier for trial in night.trials], provider)
    was = {trial.start.key: trial for trial in baseline.trials} if baseline else {}
    for checked, trial in zip(found.trials, run.trials, strict=False):
        if unfinished(trial) or not any(call.status == "ok" for call in trial.calls):
            continue
        if allowed.drift is not None:
            checked.findings += against_prediction(prediction(trial, provider), allowed.drift)
        if last := was.get(trial.start.key):
            own, fault = _misses([trial], provider).short, _too_many(tonight, before, trial, last)
            expected = _misses([last], provider).short
            checked.findings.append(FigureCheck("misses", expected, own, fault if own else None))
    notes = [*found.notes, *_notes(run, baseline, tonight, before)]
    return Check(run, baseline, found.trials, notes)


def _steadied(run: Run, provider: Provider) -> Run:
    """The run at this provider's prices, had each call hit as forecast."""
    trials = [replace(t, calls=[_steady(call, provider) for call in t.calls]) for t in run.trials]
    priced = {"prices": provider.prices}
    providers = {
        name: own.model_copy(update=priced) for name, own in run.manifest.providers.items()
    }
    manifest = run.manifest.model_copy(update={"providers": providers})
    return replace(run, manifest=manifest, trials=trials)


def _steady(call: CallRecord, provider: Provider) -> CallRecord:
    if not call.sent or call.prompt_tokens is None:
        return call
    cached = _forecast(call)
    written = call.prompt_tokens - cached if provider.cache.rule == "breakpoint" else 0
    cost = provider.cost(Usage(call.prompt_tokens, cached, written, call.scripted_output_tokens))
    return replace(
        call, cached_tokens=cached, cache_write_tokens=written, cost=cost, work_cost=cost
    )


def _forecast(call: CallRecord) -> int:
    """In the endpoint's tokens."""
    share = (call.predicted_cached_tokens or 0) / max(1, call.local_tokens)
    return round(share * (call.prompt_tokens or 0))


def _misses(trials: Iterable[StoredTrial], provider: Provider) -> _Misses:
    """A count that is not reported is a miss, as some providers say nothing then."""
    pairs = [
        (call.cached_tokens or 0, expected)
        for trial in trials
        for call in trial.calls
        if call.status == "ok" and (expected := _forecast(call)) > TEMPLATE_TOKENS
    ]
    short = [pair for pair in pairs if is_miss(*pair, provider.cache.block, forecast=True)]
    return _Misses(len(pairs), len(short), sum(2 * got < expected for got, expected in short))


def _too_many(
    tonight: _Misses, before: _Misses, trial: StoredTrial, last: StoredTrial
) -> str | None:
    from scipy.stats import betabinom

    for now, then in ((tonight.gross, before.gross), (tonight.short, before.short)):
        hits = before.calls - then + _ASSUMED_HITS
        if betabinom.sf(now - 1, tonight.calls, then + _ASSUMED_MISSES, hits) < CHANCE:
            shares = [fine_percent(summarise(each).cached_share) for each in (last, trial)]
            return (
                f"cached share went from {shares[0]} to {shares[1]}: the provider missed on "
                f"{now:,} of tonight's {tonight.calls:,} calls, and {then:,} of {before.calls:,} "
                "on earlier nights, which is too many to be chance"
            )
    return None


def _notes(run: Run, baseline: Run | None, tonight: _Misses, before: _Misses) -> Iterator[str]:
    if tonight.short:
        earlier = f", and on {before.short:,} of {before.calls:,} before" if before.calls else ""
        yield (
            f"The provider reported less than the forecast hit on {tonight.short:,} of "
            f"{tonight.calls:,} calls{earlier}."
        )
    if baseline is None:
        return
    ((name, provider),) = run.manifest.providers.items()
    old, new = baseline.manifest.providers[name].prices, provider.prices
    if old and new and old != new:
        rates = ((rate, getattr(old, rate), getattr(new, rate)) for rate in Rates.model_fields)
        moved = [f"{rate} ${was:g} → ${now:g}" for rate, was, now in rates if was != now]
        yield f"News: prices per million tokens moved: {', '.join(moved) or 'in the tiers'}."
    was, now = _markup(baseline, name), _markup(run, name)
    if was and now and abs(now / was - 1) > _OTHER_BILL:
        yield f"News: the provider's bill went from {was:.2f}× to {now:.2f}× its known prices."
    yield "Both nights are costed at tonight's prices and as if each call had hit as forecast."


def _markup(run: Run, name: str) -> float | None:
    """What the replies billed, for each dollar at the night's own prices."""
    billed = priced = 0.0
    for call in (call for trial in run.trials for call in trial.calls):
        counts = call.prompt_tokens, call.cached_tokens, call.cache_write_tokens, call.output_tokens
        price = as_billed(call, run.manifest.providers[name]).cost(Usage(*counts))
        if call.cost_source == "billed" and call.cost and price:
            billed, priced = billed + call.cost, priced + price
    return billed / priced if priced else None
