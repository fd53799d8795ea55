"""Compares a live trial with the simulator's prediction, and finds its slowest calls."""

from dataclasses import dataclass

from outlast.bench.analysis.arithmetic import minus, relative_error, total
from outlast.bench.analysis.steps import charged
from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.records import CallRecord
from outlast.llm.prompt.difference import is_miss
from outlast.llm.providers.profile import Provider

_STALLS_PER_TRIAL = 3


@dataclass(frozen=True)
class Shortfall:
    """A call that read clearly less from the cache than was predicted."""

    call: int
    turn: int
    cached_tokens: int
    predicted_cached_tokens: int
    resumed: bool


@dataclass(frozen=True)
class Prediction:
    """A live trial's predicted totals, beside the measured ones.

    An error is (predicted - measured) / measured.
    """

    prompt_tokens: int
    cached_tokens: int | None
    measured_prompt_tokens: int | None
    measured_cached_tokens: int | None
    prompt_error: float | None
    cached_error: float | None
    misses: list[Shortfall]


@dataclass(frozen=True)
class Stall:
    """A call's wait for its first token."""

    call: int
    turn: int
    ttft_ms: float
    modelled: bool
    """Whether the wait was estimated from the profile, and not timed."""
    uncached_tokens: int | None
    break_section: str | None


def prediction(trial: StoredTrial, provider: Provider) -> Prediction:
    """The predicted and measured tokens of the trial's successful calls."""
    calls = [call for call in charged(trial) if call.status == "ok"]
    predicted_prompt = sum(call.local_tokens for call in calls)
    predicted_cached = total(call.predicted_cached_tokens for call in calls)
    measured_prompt = total(call.prompt_tokens for call in calls)
    measured_cached = total(call.cached_tokens for call in calls)
    shortfalls = (_shortfall(call, provider.cache.block) for call in calls)
    return Prediction(
        prompt_tokens=predicted_prompt,
        cached_tokens=predicted_cached,
        measured_prompt_tokens=measured_prompt,
        measured_cached_tokens=measured_cached,
        prompt_error=relative_error(predicted_prompt, measured_prompt) if calls else None,
        cached_error=relative_error(predicted_cached, measured_cached) if calls else None,
        misses=[shortfall for shortfall in shortfalls if shortfall],
    )


def longest_stalls(trial: StoredTrial) -> list[Stall]:
    """The trial's longest waits for a first token, the longest first."""
    stalls = []
    for call in charged(trial):
        modelled = call.ttft_ms is None
        wait = call.modelled_ttft_ms if modelled else call.ttft_ms
        if wait is not None:
            uncached = minus(call.prompt_tokens, call.cached_tokens)
            stalls.append(Stall(call.call, call.turn, wait, modelled, uncached, call.break_section))
    return sorted(stalls, key=lambda stall: -stall.ttft_ms)[:_STALLS_PER_TRIAL]


def _shortfall(call: CallRecord, block: int) -> Shortfall | None:
    cached, predicted = call.cached_tokens, call.predicted_cached_tokens
    if cached is None or not predicted or not call.prompt_tokens or not call.local_tokens:
        return None
    # The prediction is in our tokens, so it is scaled to the endpoint's.
    expected = predicted * call.prompt_tokens / call.local_tokens
    if not is_miss(cached, expected, block, forecast=True):
        return None
    return Shortfall(call.call, call.turn, cached, predicted, call.resumed)
