"""How far to trust the simulator, beside a live endpoint."""

from dataclasses import dataclass

from outlast.bench.analysis.arithmetic import error, minus, total
from outlast.bench.analysis.steps import charged
from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.records import CallRecord
from outlast.llm.prompt.difference import is_miss
from outlast.llm.providers.profile import Provider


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


def prediction(trial: StoredTrial, provider: Provider) -> Prediction:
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


def longest_stalls(trial: StoredTrial, count: int = 3) -> list[Stall]:
    """The longest waits for a first token."""
    stalls = []
    for call in charged(trial):
        modelled = call.ttft_ms is None
        if (wait := call.modelled_ttft_ms if modelled else call.ttft_ms) is not None:
            uncached = minus(call.prompt_tokens, call.cached_tokens)
            stalls.append(Stall(call.call, call.turn, wait, modelled, uncached, call.break_section))
    return sorted(stalls, key=lambda stall: -stall.ttft_ms)[:count]


def _miss(call: CallRecord, block: int) -> Shortfall | None:
    cached, predicted = call.cached_tokens, call.predicted_cached_tokens
    if cached is None or not predicted or not call.prompt_tokens or not call.local_tokens:
        return None
    expected = predicted * call.prompt_tokens / call.local_tokens
    if not is_miss(cached, expected, block, forecast=True):
        return None
    return Shortfall(call.call, call.turn, cached, predicted, call.resumed)
