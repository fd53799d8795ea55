"""How far to trust the simulator: beside a live endpoint, and beside an imported log."""

from collections.abc import Iterable
from dataclasses import dataclass

from outlast.analysis.arithmetic import error, share, total
from outlast.analysis.steps import charged
from outlast.ledger.folder import Trial
from outlast.ledger.records import CallRecord
from outlast.providers.profile import Provider


@dataclass(frozen=True)
class Miss:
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
    misses: list[Miss]


@dataclass(frozen=True)
class Stall:
    call: int
    turn: int
    ttft_ms: float
    modelled: bool
    uncached_tokens: int | None
    break_section: str | None


@dataclass(frozen=True)
class Recorded:
    """What a log recorded for the steps that a trial completed, at the run's prices."""

    calls: int
    prompt_tokens: int | None
    cached_tokens: int | None
    cached_share: float | None
    final_prompt_tokens: int | None
    cost: float | None
    prompt_error: float | None
    cost_error: float | None
    """Both errors are of the simulated trial, over the same calls."""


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
            prompt, cached = call.prompt_tokens, call.cached_tokens
            uncached = None if prompt is None or cached is None else prompt - cached
            stalls.append(Stall(call.call, call.turn, wait, modelled, uncached, call.break_section))
    return sorted(stalls, key=lambda stall: -stall.ttft_ms)[:count]


def recorded(trials: Iterable[Trial], provider: Provider) -> Recorded | None:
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
    cost = total(_recorded_cost(call, provider) for call in calls)
    return Recorded(
        len(calls),
        prompt,
        cached,
        share(cached, prompt),
        calls[-1].recorded_prompt_tokens,
        cost,
        error(total(call.prompt_tokens for call in calls), prompt),
        error(total(call.cost for call in calls), cost),
    )


def _miss(call: CallRecord, block: int) -> Miss | None:
    cached, predicted = call.cached_tokens, call.predicted_cached_tokens
    if cached is None or not predicted or not call.prompt_tokens or not call.local_tokens:
        return None
    # Another tokenizer, or rounding to a block, is not a miss.
    expected = predicted * call.prompt_tokens / call.local_tokens
    if expected - cached <= max(block, 16, 0.05 * expected):
        return None
    return Miss(call.call, call.turn, cached, predicted, call.resumed)


def _recorded_cost(call: CallRecord, provider: Provider) -> float | None:
    prompt, cached = call.recorded_prompt_tokens, call.recorded_cached_tokens
    output = call.recorded_output_tokens
    if provider.prices is None or prompt is None or cached is None or output is None:
        return None
    return provider.prices.cost(prompt, cached, call.recorded_cache_write_tokens or 0, output)
