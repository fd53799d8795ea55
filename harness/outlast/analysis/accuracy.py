"""How far to trust the simulator: beside a live endpoint, and beside an imported log."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from outlast.analysis.arithmetic import error, minus, share, total
from outlast.analysis.steps import charged
from outlast.ledger.folder import Trial
from outlast.ledger.records import CallRecord
from outlast.providers.prices import Prices
from outlast.providers.profile import Provider
from outlast.wire.difference import is_miss


@dataclass(frozen=True)
class Shortfall:
    call: int
    turn: int
    cached_tokens: int
    predicted_cached_tokens: int
    resumed: bool


@dataclass(frozen=True)
class Prediction:
    """A live trial's predicted totals. An error is (predicted - measured) / measured."""

    prompt_tokens: int
    cached_tokens: int | None
    measured_prompt_tokens: int | None
    measured_cached_tokens: int | None
    prompt_error: float | None
    cached_error: float | None
    misses: list[Shortfall]


@dataclass(frozen=True)
class Stall:
    call: int
    turn: int
    ttft_ms: float
    modelled: bool
    uncached_tokens: int | None
    break_section: str | None


@dataclass(frozen=True)
class RecordedTotals:
    """What a log recorded for the steps that a trial completed, at the run's prices."""

    calls: int
    prompt_tokens: int | None
    cached_tokens: int | None
    cached_share: float | None
    final_prompt_tokens: int | None
    cost: float | None
    prompt_error: float | None
    """Errors are those of the simulated trial."""
    cost_error: float | None
    costed_calls: int
    """Those with a recorded cached count, which are all that `cost_error` can cover."""
    input_cost_only: bool
    """Whether `cost_error` leaves output out, as the log lacks some of its counts."""
    cost_error_after_warm_start: float | None
    """Without a first call that found an earlier session's cache. A replay starts cold."""


def prediction(trial: Trial, provider: Provider) -> Prediction:
    calls = [call for call in charged(trial) if call.status == "ok"]
    prompt = sum(call.local_tokens for call in calls)
    cached = total(call.predicted_cached_tokens for call in calls)
    real_prompt = total(call.prompt_tokens for call in calls)
    real_cached = total(call.cached_tokens for call in calls)
    return Prediction(
        prompt,
        cached,
        real_prompt,
        real_cached,
        error(prompt, real_prompt) if calls else None,
        error(cached, real_cached) if calls else None,
        [miss for call in calls if (miss := _miss(call, provider.cache.block))],
    )


def longest_stalls(trial: Trial, count: int = 3) -> list[Stall]:
    """The longest waits for a first token."""
    stalls = []
    for call in charged(trial):
        modelled = call.ttft_ms is None
        if (wait := call.modelled_ttft_ms if modelled else call.ttft_ms) is not None:
            uncached = minus(call.prompt_tokens, call.cached_tokens)
            stalls.append(Stall(call.call, call.turn, wait, modelled, uncached, call.break_section))
    return sorted(stalls, key=lambda stall: -stall.ttft_ms)[:count]


def recorded(trials: Iterable[Trial], prices: Prices | None) -> RecordedTotals | None:
    calls = [
        call
        for trial in trials
        for call in charged(trial)
        if call.purpose == "step" and call.recorded_prompt_tokens is not None
    ]
    if not calls:
        return None
    prompt = total(call.recorded_prompt_tokens for call in calls)
    cached = total(call.recorded_cached_tokens for call in calls)
    costed = [call for call in calls if call.recorded_cached_tokens is not None]
    input_only = any(call.recorded_output_tokens is None for call in costed)
    cold = [call for call in costed if call.step > 1 or not call.recorded_cached_tokens]
    simulated, logged = _costs(costed, prices, input_only)
    return RecordedTotals(
        calls=len(calls),
        prompt_tokens=prompt,
        cached_tokens=cached,
        cached_share=share(cached, prompt),
        final_prompt_tokens=calls[-1].recorded_prompt_tokens,
        cost=None if cached is None or input_only else logged,
        prompt_error=error(total(call.prompt_tokens for call in calls), prompt),
        cost_error=error(simulated, logged),
        costed_calls=len(costed),
        input_cost_only=input_only,
        cost_error_after_warm_start=(
            error(*_costs(cold, prices, input_only)) if len(cold) < len(costed) else None
        ),
    )


def _miss(call: CallRecord, block: int) -> Shortfall | None:
    cached, predicted = call.cached_tokens, call.predicted_cached_tokens
    if cached is None or not predicted or not call.prompt_tokens or not call.local_tokens:
        return None
    expected = predicted * call.prompt_tokens / call.local_tokens
    if not is_miss(cached, expected, block, forecast=True):
        return None
    return Shortfall(call.call, call.turn, cached, predicted, call.resumed)


def _costs(
    calls: Sequence[CallRecord], prices: Prices | None, input_only: bool
) -> tuple[float | None, float | None]:
    """As simulated, and as logged."""
    if prices is None or not calls:
        return None, None
    simulated, logged = [], []
    for call in calls:
        output = prices.at(call.prompt_tokens or 0).output * (call.output_tokens or 0) / 1e6
        simulated.append(minus(call.cost, output) if input_only else call.cost)
        logged.append(
            prices.cost(
                call.recorded_prompt_tokens or 0,
                call.recorded_cached_tokens or 0,
                call.recorded_cache_write_tokens or 0,
                0 if input_only else call.recorded_output_tokens or 0,
            )
        )
    return total(simulated), sum(logged)
