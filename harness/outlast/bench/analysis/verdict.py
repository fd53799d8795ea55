"""Which arm to ship."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from outlast.bench.analysis.comparison import (
    Measure,
    PairingKey,
    Ratio,
    Sample,
    Trials,
    by_arm,
    cost_ratio,
    endurance_ratio,
    measure_for,
)
from outlast.bench.analysis.eligibility import (
    LossLimits,
    ReasonMayDrop,
    dropped,
    finished,
    is_yardstick,
)
from outlast.bench.analysis.summary import TrialResult

Arms = Mapping[str, Trials]


@dataclass(frozen=True)
class Verdict:
    """No field depends on the order of the trials."""

    winner: str | None
    """The one to ship. Of arms that tie on cost: one that lasts longest, the baseline first."""
    cheapest: tuple[str, ...]
    """Several in a tie. None if no arm qualifies, or cost is unknown and several do."""
    longest: tuple[str, ...]
    contenders: tuple[str, ...]
    """The arms that qualify and last long enough, the cheapest first."""
    forgetful: tuple[str, ...]
    """Arms that last longer or cost less, but lose, forget or keep too little."""
    cut_short: tuple[str, ...]
    """Arms with a trial that ended in error or at the budget. No such trial is counted."""
    measure: Measure | None
    lossless: str | None
    """The best of the arms that drop no text."""
    lossy: tuple[str, ...]
    """Arms that would do better than the winner, but drop text that may be needed."""
    may_drop_because: ReasonMayDrop | None
    """Set if the winner drops text."""


def decide(
    results: Iterable[TrialResult],
    baseline: str | None = None,
    bar: LossLimits | None = None,
    sample: Sample = "repeat",
) -> Verdict:
    """Judge trials, of one scenario or of several taken together."""
    bar, played = bar or LossLimits(), dict(sorted(by_arm(results).items()))
    entered = {arm: trials for arm, trials in played.items() if not is_yardstick(arm)}
    arms = comparable(entered)
    judge = _Judge(arms, baseline, measure_for((arms or played).values()), sample)
    started = [arm for arm in arms if _steps(arms[arm])]
    sound = [arm for arm in started if not bar.disqualifies(entered[arm])]
    whole = [arm for arm in sound if not dropped(entered[arm])]
    most = max((finished(arms[arm]) for arm in sound), default=0)
    is_forced = not (most and any(finished(arms[arm]) == most for arm in whole))
    forced: ReasonMayDrop | None = "nothing_else_finishes" if is_forced else None
    leave = {arm: bar.reason_may_drop(entered[arm]) or forced for arm in sound if arm not in whole}
    ranks = judge.rank([arm for arm in sound if arm in whole or leave[arm]])
    barred = [arm for arm in started if arm not in sound]
    if ranks.contenders:
        forgetful = judge.better_than(ranks, barred)
    else:
        among = judge.rank(barred)
        forgetful = tuple(dict.fromkeys(among.cheapest + among.longest))
    return Verdict(
        *ranks,
        forgetful=forgetful,
        cut_short=tuple(a for a in played if any(t.summary.cut_short for t in played[a].values())),
        measure=judge.measure,
        lossless=judge.rank(whole).winner,
        lossy=judge.better_than(ranks, [arm for arm in leave if not leave[arm]]),
        may_drop_because=leave.get(ranks.winner or ""),
    )


def comparable(arms: Arms) -> dict[str, Trials]:
    """The arms that can be judged, on the cases that every one of them played to its end."""
    ended = {
        arm: {case for case, trial in trials.items() if not trial.summary.cut_short}
        for arm, trials in arms.items()
    }
    players = Counter(case for cases in ended.values() for case in cases)
    if not players:
        return {}
    fullest = min(players, key=lambda case: (-players[case], case))
    judged = [arm for arm in arms if fullest in ended[arm]]
    shared = sorted(set.intersection(*(ended[arm] for arm in judged)))
    return {arm: {case: arms[arm][case] for case in shared} for arm in judged}


class _Ranks(NamedTuple):
    winner: str | None = None
    cheapest: tuple[str, ...] = ()
    longest: tuple[str, ...] = ()
    contenders: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Judge:
    arms: Arms
    baseline: str | None
    measure: Measure | None
    sample: Sample

    def rank(self, names: Sequence[str]) -> _Ranks:
        if not names:
            return _Ranks()
        arms = self.arms
        most = max(finished(arms[arm]) for arm in names)
        finishing = (arm for arm in names if finished(arms[arm]) == most)
        by_length = sorted(finishing, key=lambda arm: -_steps(arms[arm]))
        lasting = [arm for arm in by_length if _lasts_enough(arms[arm], arms[by_length[0]])]
        longest = tuple(arm for arm in lasting if not self._outlasts(by_length[0], arm))
        if self.measure is None:
            only = tuple(lasting) if len(lasting) == 1 else ()
            return _Ranks(next(iter(only), None), only, longest, tuple(lasting))
        contenders = self._by_cost(lasting, self.measure)
        tied = [arm for arm in contenders if not _side(self._versus(arm, contenders[0]))]
        # Text is not given up for a saving that is only a tie.
        whole = [arm for arm in tied if arm in longest and not dropped(arms[arm])]
        cheapest = tuple(arm for arm in tied if not (whole and dropped(arms[arm])))
        winner = min(cheapest, key=lambda arm: (arm not in longest, arm != self.baseline))
        return _Ranks(winner, cheapest, longest, tuple(contenders))

    def better_than(self, ranks: _Ranks, others: Sequence[str]) -> tuple[str, ...]:
        """Those that last longer than any that may win, or as long for less; the cheapest first."""
        if not ranks.contenders:
            return ()
        longest, cheap = ranks.longest[0], ranks.winner or ranks.contenders[0]
        ratios = {arm: self._versus(arm, cheap) for arm in others}
        better = [
            arm
            for arm in others
            if self._outlasts(arm, longest)
            or (_lasts_enough(self.arms[arm], self.arms[longest]) and _side(ratios[arm]) < 0)
        ]
        return tuple(sorted(better, key=lambda arm: ratio.value if (ratio := ratios[arm]) else 0))

    def _by_cost(self, names: list[str], measure: Measure) -> list[str]:
        def is_undercut(arm: str) -> bool:
            ratios = (self._versus(other, arm) for other in names)
            return any(ratio and ratio.value < 1 - 1e-9 for ratio in ratios)

        # Each pair is compared over its own steps, so three arms can beat each other in a circle.
        # Their cost over the steps that all of them completed settles that.
        arms = self.arms
        horizon = {
            case: min(len(arms[arm][case].steps) for arm in names) for case in arms[names[0]]
        }
        ordered = sorted(names, key=lambda arm: _spent_by(arms[arm], horizon, measure))
        best = next((arm for arm in ordered if not is_undercut(arm)), ordered[0])
        return sorted(ordered, key=lambda arm: arm != best)

    def _versus(self, arm: str, other: str) -> Ratio | None:
        pair = self.arms[arm], self.arms[other]
        return cost_ratio(*pair, self.measure, self.sample) if self.measure else None

    def _outlasts(self, arm: str, other: str) -> bool:
        ours, theirs = self.arms[arm], self.arms[other]
        more = finished(ours) - finished(theirs)
        return more > 0 if more else _side(endurance_ratio(ours, theirs, self.sample)) > 0


def _spent_by(trials: Trials, horizon: Mapping[PairingKey, int], measure: Measure) -> float:
    reached = (trials[case].steps[steps - 1] for case, steps in horizon.items() if steps)
    return float(sum(getattr(step.spent, measure) for step in reached))


def _side(ratio: Ratio | None) -> int:
    """1 above, -1 below, 0 for a tie."""
    return 0 if ratio is None or ratio.tie else 1 if ratio.value > 1 else -1


def _steps(trials: Trials) -> int:
    return sum(len(trial.steps) for trial in trials.values())


def _lasts_enough(trials: Trials, longest: Trials) -> bool:
    return 10 * _steps(trials) >= 9 * _steps(longest)
