"""Compares one trial's figures with those of its baseline, or with their prediction."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from outlast.bench.analysis.accuracy import Prediction
from outlast.bench.analysis.arithmetic import ROUNDING, relative_error
from outlast.bench.analysis.steps import RunningTotals
from outlast.bench.analysis.summary import TrialResult, summarise
from outlast.bench.ledger.folder import StoredTrial
from outlast.io.write.formatting import change, dollars, fine_percent, whole
from outlast.llm.endpoints.anomalies import TEMPLATE_TOKENS

# Cost is judged by the first of these running totals that both trials know. Each is paired with
# the name that the check gives it.
_COST_MEASURES = {
    "work_cost": "cost",
    "cost": "cost",  # Without prices, the model's own output cannot be taken out of a bill.
    "uncached_tokens": "uncached_tokens",
    "prompt_tokens": "prompt_tokens",
}
_REPORTED_FIGURES = ("prompt_tokens", "cached_tokens", "output_tokens", "cost")


@dataclass(frozen=True, kw_only=True)
class Tolerances:
    """How much worse than its baseline a trial may be, and still pass."""

    cost: float = 0.02
    """The rise in cost, as a share of the baseline's."""
    endurance: float = 0
    """The fall in completed steps, and in turns, as a share of the baseline's."""
    cached: float = 0.02
    """The fall in the cached share."""
    kept: float | None = None
    """The fall in `kept`. None allows any."""
    missing: float = 0.02
    """The rise in `missing`."""
    breaks: int = 0
    """The rise in the number of cache breaks."""
    losses: int = 0
    """The rise in `lost`, and in `forgotten`."""
    drift: float | None = None
    """The gap from predicted to measured tokens, as a share of the measured. None allows any."""


@dataclass(frozen=True)
class FigureCheck:
    """One figure of a trial, beside the value that was expected of it."""

    figure: str
    expected: float | None
    """The baseline's value, or for drift, the predicted one."""
    value: float | None
    fault: str | None
    """What is wrong, in words. None if the figure is within its tolerance."""


def check_against_baseline(
    trial: StoredTrial, baseline: StoredTrial, tolerances: Tolerances
) -> Iterator[FigureCheck]:
    """Check each figure of a trial against the baseline's.

    Endurance is judged on the whole trials, and the rest on the steps that both completed.
    """
    whole_old, whole_new = TrialResult.of(baseline), TrialResult.of(trial)
    for unit in ("steps", "turns"):
        old_length = getattr(whole_old.summary, f"{unit}_completed")
        new_length = getattr(whole_new.summary, f"{unit}_completed")
        fault = f"completes {new_length:,} {unit}, and the baseline {old_length:,}"
        is_shorter = new_length < old_length * (1 - tolerances.endurance) - ROUNDING
        yield FigureCheck(unit, old_length, new_length, fault if is_shorter else None)

    shared = {step.step for step in whole_new.steps} & {step.step for step in whole_old.steps}
    if not shared:
        return
    shared_old, shared_new = _result_over(baseline, shared), _result_over(trial, shared)
    yield _check_cost(shared_old.steps[-1].spent, shared_new.steps[-1].spent, tolerances.cost)
    old, new = shared_old.summary, shared_new.summary
    yield _check_share_fall("cached_share", old.cached_share, new.cached_share, tolerances.cached)
    yield _check_count_rise("breaks", old.breaks, new.breaks, tolerances.breaks)
    for figure in ("lost", "forgotten"):
        # If the baseline had no such loss, one counts however late it comes. Otherwise an arm
        # could outlast its baseline by forgetting, and nobody would be told.
        judged = new if getattr(whole_old.summary, figure) else whole_new.summary
        old_count, new_count = getattr(old, figure), getattr(judged, figure)
        yield _check_count_rise(figure, old_count, new_count, tolerances.losses)
    yield _check_share_fall("kept", old.kept, new.kept, tolerances.kept)
    if old.missing is not None and new.missing is not None:
        yield _check_share_rise("missing", old.missing, new.missing, tolerances.missing)


def check_against_prediction(prediction: Prediction, max_drift: float) -> Iterator[FigureCheck]:
    """Check a live trial's prompt tokens, and its cached tokens, against the simulator's."""
    for kind, predicted, measured in (
        ("prompt", prediction.prompt_tokens, prediction.measured_prompt_tokens),
        ("cached", prediction.cached_tokens, prediction.measured_cached_tokens),
    ):
        drift = relative_error(predicted, measured)
        fault = None
        if measured is None:
            fault = f"drift is unknown, as the endpoint did not report {kind} tokens"
        elif drift is None or abs(drift) > max_drift + ROUNDING:
            fault = f"{whole(predicted)} {kind} tokens were predicted and {measured:,} measured"
            if drift:
                fault += _change_and_limit(drift, max_drift)
        yield FigureCheck(f"{kind}_drift", predicted, measured, fault)


def newly_unknown_figures(trial: StoredTrial, baseline: StoredTrial) -> list[str]:
    """The figures that the baseline knew and this trial does not, so that no limit can apply."""
    old, new = summarise(baseline), summarise(trial)
    return [
        figure.replace("_", " ")
        for figure in _REPORTED_FIGURES
        if getattr(old, figure) is not None and getattr(new, figure) is None
    ]


def _result_over(trial: StoredTrial, steps: Collection[int]) -> TrialResult:
    """The trial's result, counting only the calls of these steps."""
    first, *rest = (call for call in trial.calls if call.step in steps)
    # A server that has been used holds its chat template's opening, and one just started does not.
    if 0 < (first.cached_tokens or 0) <= TEMPLATE_TOKENS:
        first = replace(first, cached_tokens=0)
    return TrialResult.of(replace(trial, calls=[first, *rest]))


def _check_cost(before: RunningTotals, after: RunningTotals, tolerance: float) -> FigureCheck:
    for measure, figure in _COST_MEASURES.items():
        old, new = getattr(before, measure), getattr(after, measure)
        name = figure.replace("_", " ")
        if old is not None and new is None:
            return FigureCheck(figure, old, new, f"{name} for the same work is no longer known")
        if old is None or old == new == 0:  # A free server is judged by its tokens.
            continue
        if new <= old * (1 + tolerance + ROUNDING):
            return FigureCheck(figure, old, new, None)
        as_text: Callable[[float], str] = dollars if figure == "cost" else whole
        fault = f"{name} rose from {as_text(old)} to {as_text(new)} for the same work"
        if old:
            fault += _change_and_limit(new / old - 1, tolerance)
        return FigureCheck(figure, old, new, fault)
    return FigureCheck("cost", None, None, "the baseline has neither a cost nor tokens to compare")


def _check_share_fall(
    figure: str, old: float | None, new: float | None, tolerance: float | None
) -> FigureCheck:
    if tolerance is None or old is None:
        return FigureCheck(figure, old, new, None)
    is_worse = new is None or old - new > tolerance + ROUNDING
    fault = _share_fault(figure, old, new, "fall", tolerance) if is_worse else None
    return FigureCheck(figure, old, new, fault)


def _check_share_rise(figure: str, old: float, new: float, tolerance: float) -> FigureCheck:
    is_worse = new - old > tolerance + ROUNDING
    fault = _share_fault(figure, old, new, "rise", tolerance) if is_worse else None
    return FigureCheck(figure, old, new, fault)


def _check_count_rise(figure: str, old: int, new: int, tolerance: int) -> FigureCheck:
    fault = f"{figure} rose from {old:,} to {new:,}" if new > old + tolerance else None
    return FigureCheck(figure, old, new, fault)


def _share_fault(figure: str, old: float, new: float | None, verb: str, tolerance: float) -> str:
    return (
        f"{figure.replace('_', ' ')} went from {fine_percent(old)} to {fine_percent(new)} "
        f"(it may {verb} by {tolerance * 100:g} points)"
    )


def _change_and_limit(relative_change: float, tolerance: float) -> str:
    return f" ({change(relative_change)}; {tolerance * 100:g}% is allowed)"
