"""Compares the replay of a log with the tokens and costs that the log recorded."""

from collections.abc import Iterable
from dataclasses import dataclass

from outlast.bench.analysis.arithmetic import minus, relative_error, share, total
from outlast.bench.analysis.steps import charged
from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.records import CallRecord
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.prices import MILLION, Prices


@dataclass(frozen=True)
class RecordedTotals:
    """What a log recorded for the steps that a trial completed."""

    calls: int
    prompt_tokens: int | None
    cached_tokens: int | None
    cached_share: float | None
    final_prompt_tokens: int | None
    cost: float | None
    """The cost as `spend` gives it, or at the run's prices if the scenario stores no cost."""
    input_cost: float | None
    as_logged: bool
    """Whether the run had the log's own models and prices. If not, errors use its prices."""
    prompt_error: float | None
    """The simulated trial's relative error against the log, as are the other errors."""
    cost_error: float | None
    input_cost_error: float | None
    costed_calls: int
    """The number of calls with a recorded cached count. `cost_error` can cover only these."""
    input_cost_only: bool
    """Whether `cost_error` leaves output out, as the log lacks some of its counts."""
    cost_error_after_warm_start: float | None
    """The cost error without first calls that hit an earlier session's cache only in the log."""
    misses_from_log: int


@dataclass(frozen=True)
class _Costs:
    simulated: float | None
    logged: float | None

    @property
    def error(self) -> float | None:
        return relative_error(self.simulated, self.logged)


def recorded(
    trials: Iterable[StoredTrial], prices: Prices | None, *, as_logged: bool
) -> RecordedTotals | None:
    """Total what the log recorded for these trials, or return None if it has no prompt sizes."""
    steps = [call for trial in trials for call in charged(trial) if call.purpose == "step"]
    calls = [call for call in steps if call.recorded_prompt_tokens is not None]
    if not calls:
        return None
    prompt = total(call.recorded_prompt_tokens for call in calls)
    cached = total(call.recorded_cached_tokens for call in calls)
    costed = [call for call in calls if call.recorded_cached_tokens is not None]
    input_only = not as_logged and any(call.recorded_output_tokens is None for call in costed)
    after_warm_start = [call for call in costed if not _is_warm_only_in_log(call)]

    def costs(chosen: list[CallRecord], *, input_only: bool) -> _Costs:
        pairs = [
            _simulated_and_logged_cost(call, prices, as_logged=as_logged, input_only=input_only)
            for call in chosen
        ]
        if not pairs:
            return _Costs(None, None)
        simulated, logged = zip(*pairs, strict=True)
        return _Costs(total(simulated), total(logged))

    overall = costs(costed, input_only=input_only)
    paid = total(call.recorded_cost for call in calls)
    is_repriced = paid is None and cached is not None and not (as_logged or input_only)
    return RecordedTotals(
        calls=len(calls),
        prompt_tokens=prompt,
        cached_tokens=cached,
        cached_share=share(cached, prompt),
        final_prompt_tokens=calls[-1].recorded_prompt_tokens,
        cost=overall.logged if is_repriced else paid,
        input_cost=total(call.recorded_input_cost for call in calls),
        as_logged=as_logged,
        prompt_error=relative_error(total(call.prompt_tokens for call in calls), prompt),
        cost_error=overall.error,
        input_cost_error=costs(costed, input_only=True).error,
        costed_calls=len(costed),
        input_cost_only=input_only,
        cost_error_after_warm_start=(
            costs(after_warm_start, input_only=input_only).error
            if len(after_warm_start) < len(costed)
            else None
        ),
        misses_from_log=sum(call.miss_from_log for call in steps),
    )


def _is_warm_only_in_log(call: CallRecord) -> bool:
    """Return whether this is a first call that hit the cache in the log, but not in the replay."""
    return call.step <= 1 and not call.cached_tokens and bool(call.recorded_cached_tokens)


def _simulated_and_logged_cost(
    call: CallRecord, prices: Prices | None, *, as_logged: bool, input_only: bool
) -> tuple[float | None, float | None]:
    """Return a call's cost in the replay and in the log, both at the same prices."""
    if as_logged and input_only:
        return call.input_cost, call.recorded_input_cost
    if as_logged:
        return call.cost, call.recorded_cost
    if prices is None:
        return None, None
    output_cost = 0.0
    if input_only:
        rates = prices.at(call.prompt_tokens or 0)
        output_cost = rates.microdollars(output=call.output_tokens or 0) / MILLION
    logged = Usage(
        prompt_tokens=call.recorded_prompt_tokens,
        cached_tokens=call.recorded_cached_tokens,
        cache_write_tokens=call.recorded_cache_write_tokens,
        output_tokens=0 if input_only else call.recorded_output_tokens,
    )
    return minus(call.cost, output_cost), prices.cost(logged)
