"""One trial's figures, held against those of its baseline or of its prediction."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from outlast.bench.analysis.accuracy import Prediction
from outlast.bench.analysis.arithmetic import error
from outlast.bench.analysis.steps import RunningTotals
from outlast.bench.analysis.summary import TrialResult
from outlast.bench.ledger.folder import StoredTrial
from outlast.io.write.figures import UNKNOWN, change, dollars, whole
from outlast.llm.endpoints.anomalies import TEMPLATE_TOKENS


@dataclass(frozen=True, kw_only=True)
class Tolerances:
    cost: float = 0.02
    """A share of the baseline's."""
    endurance: float = 0
    """A share of the baseline's steps, and of its turns."""
    cached: float = 0.02
    """The fall in the cached share."""
    kept: float | None = None
    """The fall in `kept`. None allows any."""
    missing: float = 0.02
    """The rise in `missing`."""
    breaks: int = 0
    losses: int = 0
    """For `lost`, and for `forgotten`."""
    drift: float | None = None
    """Of predicted from measured tokens, as a share of the measured. None allows any."""


# Sums of the same floats in another order must not fail a tolerance of zero.
_ROUNDING = 1e-9
# What stands for cost: the first of these that both trials know.
_MEASURES = {
    "work_cost": "cost",
    "cost": "cost",  # a bill with no prices, from which the model's own output cannot be taken
    "uncached_tokens": "uncached_tokens",
    "prompt_tokens": "prompt_tokens",
}
_REPORTED = ("prompt_tokens", "cached_tokens", "output_tokens", "cost")


@dataclass(frozen=True)
class FigureCheck:
    figure: str
    expected: float | None
    """The baseline's value, or for drift, the predicted one."""
    value: float | None
    fault: str | None
    """None if it is within its tolerance."""


def fine_percent(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.1%}"


def against_baseline(
    trial: StoredTrial, baseline: StoredTrial, allowed: Tolerances
) -> Iterator[FigureCheck]:
    """Endurance is judged on whole trials, and the rest on the steps that both completed."""
    whole_now, whole_then = TrialResult.of(trial), TrialResult.of(baseline)
    for unit in ("steps", "turns"):
        was, now = (getattr(o.summary, f"{unit}_completed") for o in (whole_then, whole_now))
        fault = f"completes {now:,} {unit}, and the baseline {was:,}"
        shorter = now < was * (1 - allowed.endurance) - _ROUNDING
        yield FigureCheck(unit, was, now, fault if shorter else None)

    shared = {step.step for step in whole_now.steps} & {step.step for step in whole_then.steps}
    if not shared:
        return
    ours, theirs = _cut(trial, shared), _cut(baseline, shared)
    yield _cost(theirs.steps[-1].spent, ours.steps[-1].spent, allowed.cost)
    before, after = theirs.summary, ours.summary
    yield _fall("cached_share", before.cached_share, after.cached_share, allowed.cached)
    yield _rise("breaks", before.breaks, after.breaks, allowed.breaks)
    for figure in ("lost", "forgotten"):
        # To outlast a baseline that never forgot, by forgetting, is a change to be told of.
        judged = after if getattr(whole_then.summary, figure) else whole_now.summary
        yield _rise(figure, getattr(before, figure), getattr(judged, figure), allowed.losses)
    yield _fall("kept", before.kept, after.kept, allowed.kept)
    if before.missing is not None and after.missing is not None:
        yield _missing(before.missing, after.missing, allowed.missing)


def gone_unknown(trial: StoredTrial, baseline: StoredTrial) -> list[str]:
    """What the baseline knew and this trial does not. No such figure can be held to a limit."""
    before, after = (TrialResult.of(each).summary for each in (baseline, trial))
    return [
        figure.replace("_", " ")
        for figure in _REPORTED
        if getattr(before, figure) is not None and getattr(after, figure) is None
    ]


def against_prediction(found: Prediction, allowed: float) -> Iterator[FigureCheck]:
    for kind, predicted, measured in (
        ("prompt", found.prompt_tokens, found.measured_prompt_tokens),
        ("cached", found.cached_tokens, found.measured_cached_tokens),
    ):
        off, fault = error(predicted, measured), None
        if measured is None:
            fault = f"drift is unknown, as the endpoint did not report {kind} tokens"
        elif off is None or abs(off) > allowed + _ROUNDING:
            fault = f"{whole(predicted)} {kind} tokens were predicted and {measured:,} measured"
            fault += f" ({change(off)}; {_limit(allowed)})" if off else ""
        yield FigureCheck(f"{kind}_drift", predicted, measured, fault)


def _cut(trial: StoredTrial, steps: Collection[int]) -> TrialResult:
    first, *rest = (call for call in trial.calls if call.step in steps)
    # A server that has been used holds its chat template's opening, and one just started does not.
    if 0 < (first.cached_tokens or 0) <= TEMPLATE_TOKENS:
        first = replace(first, cached_tokens=0)
    return TrialResult.of(replace(trial, calls=[first, *rest]))


def _cost(before: RunningTotals, after: RunningTotals, allowed: float) -> FigureCheck:
    for measure, figure in _MEASURES.items():
        was, now = getattr(before, measure), getattr(after, measure)
        name = figure.replace("_", " ")
        if was is not None and now is None:
            return FigureCheck(figure, was, now, f"{name} for the same work can no longer be told")
        if was is None or was == now == 0:  # a free server is judged by its tokens
            continue
        write: Callable[[float], str] = dollars if figure == "cost" else whole
        fault = f"{name} rose from {write(was)} to {write(now)} for the same work"
        fault += f" ({change(now / was - 1)}; {_limit(allowed)})" if was else ""
        return FigureCheck(
            figure, was, now, fault if now > was * (1 + allowed + _ROUNDING) else None
        )
    return FigureCheck("cost", None, None, "the baseline has neither a cost nor tokens to compare")


def _fall(figure: str, was: float | None, now: float | None, allowed: float | None) -> FigureCheck:
    if allowed is None or was is None:
        return FigureCheck(figure, was, now, None)
    fault = _share_moved(figure, was, now, "fall", allowed)
    return FigureCheck(
        figure, was, now, fault if now is None or was - now > allowed + _ROUNDING else None
    )


def _missing(was: float, now: float, allowed: float) -> FigureCheck:
    fault = _share_moved("missing", was, now, "rise", allowed)
    return FigureCheck("missing", was, now, fault if now - was > allowed + _ROUNDING else None)


def _rise(figure: str, was: int, now: int, allowed: int) -> FigureCheck:
    fault = f"{figure} rose from {was:,} to {now:,}"
    return FigureCheck(figure, was, now, fault if now > was + allowed else None)


def _share_moved(figure: str, was: float, now: float | None, way: str, allowed: float) -> str:
    return (
        f"{figure.replace('_', ' ')} went from {fine_percent(was)} to {fine_percent(now)} "
        f"(it may {way} by {allowed * 100:g} points)"
    )


def _limit(allowed: float) -> str:
    return f"{allowed * 100:g}% is allowed"
