"""Decides which arm to ship.

The arms are narrowed down in this order:

1. They are compared only on the work that all of them played to its end (`comparable`).
2. Those that give up too much are set aside (see eligibility.py).
3. The contenders are those that finish the most trials, and complete at least 90% as many steps
   as the one of them that goes furthest.
4. Summarisers that have no other reason to win contend only if no other arm lasts long enough,
   and then not the most aggressive of them (`_Ranker.least_aggressive`).
5. The cheapest contender wins, each pair being compared over the steps that both completed. But
   there is no winner if it is exhausted while an arm that was set aside finishes.

Costs tie if they are within 2%, or within the noise between repeats. A tie goes to an arm that
lasts longest and drops no text, and then to the baseline.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from outlast.bench.analysis.arithmetic import ROUNDING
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
    count_finished,
    dropped,
    is_summariser,
    is_yardstick,
    kept_share,
    summary_size,
)
from outlast.bench.analysis.summary import TrialResult

Arms = Mapping[str, Trials]
"""Each arm's trials, by the arm's name."""

# A contender completes at least this percentage of the steps of the arm that goes furthest.
MIN_PERCENT_OF_LONGEST = 90
# A summariser contends if it keeps at least this share of what the one that keeps most does.
_SHARE_OF_MOST_KEPT = 2 / 3
# A larger summary is worth this much more than the cheapest summariser costs.
_PREMIUM_FOR_LARGER_SUMMARY = 0.1


@dataclass(frozen=True)
class Verdict:
    """The arm to ship, and how the others stand. No field depends on the order of the trials."""

    winner: str | None
    """The arm to ship, which is one of `cheapest`. None if `cheapest` is empty."""
    cheapest: tuple[str, ...]
    """The contenders that tie for the lowest cost.

    Empty if there is no contender, or if cost is unknown and there are several.
    """
    longest: tuple[str, ...]
    """The contenders that tie for lasting longest."""
    contenders: tuple[str, ...]
    """The arms that are eligible and last long enough, the cheapest first."""
    forgetful: tuple[str, ...]
    """Disqualified arms that last longer or cost less. With no contender, the best of them."""
    cut_short: tuple[str, ...]
    """Arms with a trial that ended in error or at the budget. No such trial is counted."""
    measure: Measure | None
    """The figure by which cost was compared. None if no such figure is known."""
    lossless: str | None
    """The best of the eligible arms that drop no text."""
    lossy: tuple[str, ...]
    """Arms that would do better than the winner, but drop text that may be needed."""
    may_drop_because: ReasonMayDrop | None
    """Why the winner may win although it drops text. None if it drops none."""
    passed_over: tuple[str, ...]
    """Summarisers that cost less than the winner, but keep much less or write a smaller summary."""
    outlasted: str | None
    """The arm that would win, were it not exhausted while one of `forgetful` finishes."""


def decide(
    results: Iterable[TrialResult],
    baseline: str | None = None,
    loss_limits: LossLimits | None = None,
    sample: Sample = "repeat",
) -> Verdict:
    """Return the verdict on the trials of one scenario, or of several taken together.

    `baseline` is the arm that wins ties, and `loss_limits` holds the user's limits on lost text.
    """
    limits = loss_limits or LossLimits()
    played = dict(sorted(by_arm(results).items()))
    shippable = {arm: trials for arm, trials in played.items() if not is_yardstick(arm)}
    # Cost and endurance are judged on the shared trials, but a loss counts in any trial.
    shared = comparable(shippable)
    ranker = _Ranker(shared, baseline, measure_for((shared or played).values()), sample)

    started = [arm for arm in shared if _count_steps(shared[arm])]
    disqualified = [arm for arm in started if limits.objections(shippable[arm])]
    qualified = [arm for arm in started if arm not in disqualified]
    lossless = [arm for arm in qualified if not dropped(shippable[arm])]
    reasons = _reasons_to_drop({arm: shippable[arm] for arm in qualified}, limits, shared)
    eligible = [arm for arm in qualified if arm in lossless or arm in reasons]
    too_lossy = [arm for arm in qualified if arm not in eligible]

    summarisers = [arm for arm in too_lossy if is_summariser(shippable[arm])]
    lasting = ranker.lasting_enough([*eligible, *summarisers])
    passed_over = []
    if lasting and set(lasting).isdisjoint(eligible):
        eligible = ranker.least_aggressive(lasting)
        reasons = dict.fromkeys(eligible, "nothing_else_finishes")
        passed_over = [arm for arm in lasting if arm not in eligible]
        too_lossy = [arm for arm in too_lossy if arm not in summarisers]
    ranking = ranker.rank(eligible)

    if ranking.contenders:
        forgetful = ranker.better_than(ranking, disqualified)
    else:
        best_disqualified = ranker.rank(disqualified)
        forgetful = tuple(dict.fromkeys(best_disqualified.cheapest + best_disqualified.longest))
    outlasted = None
    if ranking.contenders and not _any_finishes_as_many(ranking.contenders, started, shared):
        outlasted = ranking.winner or ranking.contenders[0]
        most_finished = count_finished(shared[outlasted])
        forgetful = tuple(arm for arm in forgetful if count_finished(shared[arm]) > most_finished)
        ranking = _Ranking()
    return Verdict(
        winner=ranking.winner,
        cheapest=ranking.cheapest,
        longest=ranking.longest,
        contenders=ranking.contenders,
        forgetful=forgetful,
        cut_short=tuple(arm for arm, trials in played.items() if _any_cut_short(trials)),
        measure=ranker.measure,
        lossless=ranker.rank(lossless).winner,
        lossy=ranker.better_than(ranking, too_lossy),
        may_drop_because=reasons.get(ranking.winner) if ranking.winner else None,
        passed_over=ranker.cheaper_than(ranking.winner, passed_over),
        outlasted=outlasted,
    )


def _reasons_to_drop(qualified: Arms, limits: LossLimits, shared: Arms) -> dict[str, ReasonMayDrop]:
    """The arms that may win although they drop text, each with its reason.

    If no arm finishes without dropping text, that is reason enough, except for a summariser.
    """
    lossless = [arm for arm, trials in qualified.items() if not dropped(trials)]
    finishers = [arm for arm in lossless if count_finished(shared[arm])]
    must_drop = not _any_finishes_as_many(finishers, list(qualified), shared)
    reasons: dict[str, ReasonMayDrop] = {}
    for arm, trials in qualified.items():
        if arm in lossless:
            continue
        if reason := limits.reason_may_drop(trials):
            reasons[arm] = reason
        elif must_drop and not is_summariser(trials):
            reasons[arm] = "nothing_else_finishes"
    return reasons


def comparable(arms: Arms) -> dict[str, Trials]:
    """The arms that can be compared, each with only the trials that all of them played out.

    A case is one scenario, provider and repeat. The arms are those that were not cut short in the
    case that most arms played out, so an arm that always fails does not leave the rest with none.
    """
    played_out = {
        arm: {case for case, trial in trials.items() if not trial.summary.cut_short}
        for arm, trials in arms.items()
    }
    arm_counts = Counter(case for cases in played_out.values() for case in cases)
    if not arm_counts:
        return {}
    most_played = min(arm_counts, key=lambda case: (-arm_counts[case], case))
    compared = [arm for arm in arms if most_played in played_out[arm]]
    shared_cases = sorted(set.intersection(*(played_out[arm] for arm in compared)))
    return {arm: {case: arms[arm][case] for case in shared_cases} for arm in compared}


class _Ranking(NamedTuple):
    """How some arms stand among themselves. The fields mean what they do in `Verdict`."""

    winner: str | None = None
    cheapest: tuple[str, ...] = ()
    longest: tuple[str, ...] = ()
    contenders: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Ranker:
    """Ranks arms by endurance and then by cost. All of its arms played the same cases."""

    arms: Arms
    baseline: str | None
    measure: Measure | None
    sample: Sample

    def rank(self, names: Sequence[str]) -> _Ranking:
        """Rank the named arms among themselves."""
        if not names:
            return _Ranking()
        lasting = self.lasting_enough(names)
        longest = tuple(arm for arm in lasting if not self._outlasts(lasting[0], arm))
        if self.measure is None:
            # With no cost to compare, only an arm that has no rival can win.
            if len(lasting) == 1:
                return _Ranking(lasting[0], tuple(lasting), longest, tuple(lasting))
            return _Ranking(longest=longest, contenders=tuple(lasting))

        contenders = self._by_cost(lasting, self.measure)
        cheapest = [arm for arm in contenders if _is_tie(self._cost_ratio(arm, contenders[0]))]
        # Text is not given up for a saving that is only a tie, unless the arm also lasts longer.
        lossless = [arm for arm in cheapest if not dropped(self.arms[arm])]
        if any(arm in longest for arm in lossless):
            cheapest = lossless
        preferred = [arm for arm in cheapest if arm in longest] or cheapest
        winner = self.baseline if self.baseline in preferred else preferred[0]
        return _Ranking(winner, tuple(cheapest), longest, tuple(contenders))

    def better_than(self, ranking: _Ranking, others: Sequence[str]) -> tuple[str, ...]:
        """Those of `others` that would have beaten the ranking's contenders, the cheapest first.

        Such an arm lasts longer than any contender, or lasts long enough and costs less.
        """
        if not ranking.contenders:
            return ()
        longest = ranking.longest[0]
        leader = ranking.winner or ranking.contenders[0]
        relative_costs: dict[str, float] = {}
        for arm in others:
            ratio = self._cost_ratio(arm, leader)
            is_cheaper = ratio is not None and not ratio.tie and ratio.value < 1
            lasts_enough = _lasts_enough(self.arms[arm], self.arms[longest])
            if self._outlasts(arm, longest) or (lasts_enough and is_cheaper):
                relative_costs[arm] = ratio.value if ratio else 0
        return tuple(sorted(relative_costs, key=lambda arm: relative_costs[arm]))

    def cheaper_than(self, winner: str | None, others: Sequence[str]) -> tuple[str, ...]:
        """Those of `others` that cost less than the winner, however little, the cheapest first."""
        ratios = {arm: self._cost_ratio(arm, winner) for arm in others} if winner else {}
        costs = {arm: ratio.value for arm, ratio in ratios.items() if ratio and ratio.value < 1}
        return tuple(sorted(costs, key=lambda arm: costs[arm]))

    def least_aggressive(self, summarisers: Sequence[str]) -> list[str]:
        """The summarisers that may win when nothing shows how good a summary is.

        Cost alone would pick the most aggressive. So they must keep two thirds as much as the one
        that keeps most, and have the largest summary of those within 10% of the lowest cost.
        """
        kept = {arm: kept_share(self.arms[arm]) or 0 for arm in summarisers}
        least_kept = _SHARE_OF_MOST_KEPT * max(kept.values()) - ROUNDING
        keeping_enough = [arm for arm in summarisers if kept[arm] >= least_kept]
        if self.measure is None:
            return keeping_enough
        cheapest = self._by_cost(keeping_enough, self.measure)[0]
        sizes = {
            arm: round(summary_size(self.arms[arm]))
            for arm in keeping_enough
            if (ratio := self._cost_ratio(arm, cheapest)) is None
            or ratio.value <= 1 + _PREMIUM_FOR_LARGER_SUMMARY + ROUNDING
        }
        return [arm for arm in sizes if sizes[arm] == max(sizes.values())]

    def lasting_enough(self, names: Sequence[str]) -> list[str]:
        """The arms that finish the most trials and go nearly furthest, the furthest first."""
        if not names:
            return []
        most_finished = max(count_finished(self.arms[arm]) for arm in names)
        finishers = [arm for arm in names if count_finished(self.arms[arm]) == most_finished]
        finishers.sort(key=lambda arm: _count_steps(self.arms[arm]), reverse=True)
        furthest = self.arms[finishers[0]]
        return [arm for arm in finishers if _lasts_enough(self.arms[arm], furthest)]

    def _by_cost(self, names: Sequence[str], measure: Measure) -> list[str]:
        """The arms in order of cost, led by one that no other undercuts, if there is one."""

        def is_undercut(arm: str) -> bool:
            ratios = (self._cost_ratio(other, arm) for other in names)
            return any(ratio and ratio.value < 1 - ROUNDING for ratio in ratios)

        # Each pair is compared over its own steps, so three arms can beat each other in a circle.
        # Their cost over the steps that all of them completed settles that.
        common_steps = {
            case: min(len(self.arms[arm][case].steps) for arm in names)
            for case in self.arms[names[0]]
        }
        ordered = sorted(names, key=lambda arm: _cost_up_to(self.arms[arm], common_steps, measure))
        leader = next((arm for arm in ordered if not is_undercut(arm)), ordered[0])
        return [leader, *(arm for arm in ordered if arm != leader)]

    def _cost_ratio(self, arm: str, other: str) -> Ratio | None:
        """The cost of `arm` over that of `other`, on the steps that both completed."""
        if self.measure is None:
            return None
        return cost_ratio(self.arms[arm], self.arms[other], self.measure, self.sample)

    def _outlasts(self, arm: str, other: str) -> bool:
        """Whether `arm` finishes more trials than `other`, or as many and clearly more steps."""
        trials, other_trials = self.arms[arm], self.arms[other]
        if count_finished(trials) != count_finished(other_trials):
            return count_finished(trials) > count_finished(other_trials)
        ratio = endurance_ratio(trials, other_trials, self.sample)
        return ratio is not None and not ratio.tie and ratio.value > 1


def _any_finishes_as_many(names: Sequence[str], rivals: Sequence[str], arms: Arms) -> bool:
    """Whether one of `names` finishes as many trials as any of `rivals`."""
    most_finished = max((count_finished(arms[arm]) for arm in rivals), default=0)
    return any(count_finished(arms[arm]) == most_finished for arm in names)


def _cost_up_to(trials: Trials, step_counts: Mapping[PairingKey, int], measure: Measure) -> float:
    """What an arm had spent in all, after the given number of steps in each case."""
    last_steps = (trials[case].steps[count - 1] for case, count in step_counts.items() if count)
    return float(sum(getattr(step.spent, measure) for step in last_steps))


def _is_tie(ratio: Ratio | None) -> bool:
    """Whether the ratio shows no difference. An unknown ratio shows none."""
    return ratio is None or ratio.tie


def _any_cut_short(trials: Trials) -> bool:
    return any(trial.summary.cut_short for trial in trials.values())


def _count_steps(trials: Trials) -> int:
    return sum(len(trial.steps) for trial in trials.values())


def _lasts_enough(trials: Trials, longest: Trials) -> bool:
    return 100 * _count_steps(trials) >= MIN_PERCENT_OF_LONGEST * _count_steps(longest)
