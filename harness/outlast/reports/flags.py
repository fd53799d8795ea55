"""What the reader must know before trusting the figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from outlast.analysis.standing import standings
from outlast.analysis.study import PREFIX, Contest
from outlast.analysis.summary import TrialSummary
from outlast.reports.figures import listed

_MOST = 8


def flags(contests: Sequence[Contest]) -> list[str]:
    """Each thing is said once, of all the arms that it is true of."""
    said: dict[str, dict[str, None]] = defaultdict(dict)
    changed: dict[str, bool] = {}
    for contest in contests:
        where = f" ({contest.scenario}, {contest.provider})" if len(contests) > 1 else ""
        for arm in standings(contest):
            for trial in arm.played:
                for message in _messages(trial):
                    said[message][arm.arm + where] = None
                if arm.arm not in (contest.baseline, *PREFIX) and _had_a_chance(trial):
                    changed[arm.arm] = changed.get(arm.arm, False) or trial.changed
    lines = [f"{listed(list(names), 3)}: {message}" for message, names in said.items()]
    if len(lines) > _MOST:
        lines[_MOST - 1 :] = [f"{len(lines) - _MOST + 1} more warnings are in --format json."]
    if idle := [arm for arm in changed if not changed[arm]]:
        lines.append(f"{listed(idle)} never changed anything here.")
    return lines


def _had_a_chance(trial: TrialSummary) -> bool:
    return trial.changed or (trial.steps_completed > 0 and not trial.cut_short)


def _messages(trial: TrialSummary) -> Iterator[str]:
    if trial.cut_short:
        yield trial.message or f"Cut short ({trial.status})."
    if trial.summariser_failed:
        yield "The summariser failed, so these are not the arm's true figures."
    yield from trial.warnings
