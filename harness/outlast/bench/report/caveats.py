"""What the reader must know before trusting the figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from outlast.bench.analysis.arm_totals import arm_totals
from outlast.bench.analysis.run_analysis import PREFIX, ArmComparison
from outlast.bench.analysis.summary import TrialSummary
from outlast.io.write.figures import listed

_MOST = 8
_FEW_SUMMARIES, _STEPS_A_SUMMARY = 2, 10


def caveats(comparisons: Sequence[ArmComparison], *, folded: bool = False) -> list[str]:
    """Each thing is said once, of all the arms that it is true of."""
    said: dict[str, dict[str, None]] = defaultdict(dict)
    for compared in comparisons:
        where = f" ({compared.scenario}, {compared.provider})" if len(comparisons) > 1 else ""
        for arm in arm_totals(compared):
            for trial in arm.played:
                for message in _messages(trial):
                    said[message][arm.arm + where] = None
    lines = [f"{listed(list(names), 3)}: {message}" for message, names in said.items()]
    if len(lines) > _MOST:
        lines[_MOST - 1 :] = [f"{len(lines) - _MOST + 1} more warnings are in --format json."]
    if not folded and (idle := unchanging(comparisons)):
        lines.append(f"{listed(idle)} never changed anything here.")
    return lines


def unchanging(comparisons: Sequence[ArmComparison]) -> list[str]:
    changed: dict[str, bool] = {}
    for compared in comparisons:
        for arm in arm_totals(compared):
            is_own = arm.arm not in (compared.baseline, compared.yardstick, *PREFIX)
            for trial in filter(_had_a_chance, arm.played if is_own else ()):
                changed[arm.arm] = changed.get(arm.arm, False) or trial.changed
    return [arm for arm in changed if not changed[arm]]


def _had_a_chance(trial: TrialSummary) -> bool:
    return trial.changed or (trial.steps_completed > 0 and not trial.cut_short)


def _messages(trial: TrialSummary) -> Iterator[str]:
    if trial.cut_short:
        yield trial.message or f"Cut short ({trial.status})."
    if trial.summariser_failed:
        yield "The summariser failed, so these are not the arm's true figures."
    if trial.summaries > max(_FEW_SUMMARIES, trial.steps_completed / _STEPS_A_SUMMARY):
        yield (
            f"It summarises over and over, more than once in {_STEPS_A_SUMMARY} steps. A summary "
            "frees too little: raise its threshold, or keep less."
        )
    yield from trial.warnings
