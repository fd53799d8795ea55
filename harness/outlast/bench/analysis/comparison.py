"""Compares two arms on equal work.

Trials are paired by scenario, provider and repeat. Costs are then cut to the steps that both
trials completed, so that an arm which stops early does not look cheap.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from outlast.bench.analysis.arithmetic import ROUNDING
from outlast.bench.analysis.confidence import ratio_interval
from outlast.bench.analysis.steps import RunningTotals
from outlast.bench.analysis.summary import TrialResult

TIE = 0.02
"""Two figures tie if the smaller is within this share of the larger."""

Measure = Literal["work_cost", "uncached_tokens"]
"""The figure of `RunningTotals` by which the cost of arms is compared."""
Sample = Literal["repeat", "scenario"]
"""What is drawn at random, and so what an interval ranges over."""


class PairingKey(NamedTuple):
    """The work that paired trials share, which is called a case."""

    scenario: str
    provider: str
    repeat: int


Trials = Mapping[PairingKey, TrialResult]
"""One arm's trials, by the work that each played."""


@dataclass(frozen=True)
class Ratio:
    """One arm's figure divided by another's."""

    value: float
    interval: tuple[float, float] | None = None
    """The paired 95% confidence interval. None for a single pair."""
    sample: Sample = "repeat"

    @property
    def close(self) -> bool:
        """Whether the smaller figure is within 2% of the larger."""
        return abs(self.value - 1) <= TIE * max(1, self.value) + ROUNDING

    @property
    def unsure(self) -> bool:
        """Whether the interval includes 1, so that the arms may not differ at all."""
        return bool(self.interval and self.interval[0] <= 1 <= self.interval[1])

    @property
    def tie(self) -> bool:
        """Whether the figures are close, or differ only by the noise between repeats.

        A wide interval over scenarios is no tie: scenarios really differ, and their total is exact.
        """
        return self.close or (self.unsure and self.sample == "repeat")


def by_arm(results: Iterable[TrialResult]) -> dict[str, dict[PairingKey, TrialResult]]:
    """The trials grouped by the name of their arm."""
    arms: dict[str, dict[PairingKey, TrialResult]] = defaultdict(dict)
    for result in results:
        scenario, arm, provider, repeat = result.summary.key
        arms[arm][PairingKey(scenario, provider, repeat)] = result
    return dict(arms)


def measure_for(arms: Iterable[Trials]) -> Measure | None:
    """The best measure of cost that is known for all of these arms, or None.

    That is money, unless some price is unknown or everything is free. Then it is uncached tokens.
    """
    totals = [trial.steps[-1].spent for trials in arms for trial in trials.values() if trial.steps]
    costs = {spent.work_cost for spent in totals}
    if None not in costs and costs != {0}:
        return "work_cost"
    if all(spent.uncached_tokens is not None for spent in totals):
        return "uncached_tokens"
    return None


def equal_work(
    arm: Trials, base: Trials
) -> Iterator[tuple[PairingKey, RunningTotals, RunningTotals]]:
    """For each pair of trials, what each had spent by the last step that both completed."""
    for case in sorted(arm.keys() & base.keys()):
        ours, theirs = arm[case].steps, base[case].steps
        if shared := min(len(ours), len(theirs)):
            yield case, ours[shared - 1].spent, theirs[shared - 1].spent


def shared_steps(arm: Trials, base: Trials) -> int:
    """How many steps both arms completed, over all of their paired trials."""
    return sum(
        min(len(arm[case].steps), len(base[case].steps)) for case in arm.keys() & base.keys()
    )


def cost_ratio(arm: Trials, base: Trials, measure: str, sample: Sample = "repeat") -> Ratio | None:
    """What `arm` spent divided by what `base` spent, over the steps that both completed.

    `measure` names any figure of `RunningTotals`. The result is None if that is unknown in some
    trial, or is zero for `base`.
    """
    pairs = (
        (case, getattr(arm_spent, measure), getattr(base_spent, measure))
        for case, arm_spent, base_spent in equal_work(arm, base)
    )
    return _ratio(pairs, sample)


def endurance_ratio(arm: Trials, base: Trials, sample: Sample = "repeat") -> Ratio | None:
    """The steps that `arm` completed divided by those that `base` did. None if it did none."""
    cases = sorted(arm.keys() & base.keys())
    return _ratio(((case, len(arm[case].steps), len(base[case].steps)) for case in cases), sample)


def cheaper_from(arm: Trials, base: Trials, measure: Measure) -> tuple[int, int] | None:
    """The turn and step from which `arm`'s running total stays below that of `base`.

    The trials are the repeats of one scenario, and are summed. The result is None if `arm` is not
    the cheaper at the last step that they all completed.
    """
    cases = sorted(arm.keys() & base.keys())
    lengths = [len(trials[case].steps) for case in cases for trials in (arm, base)]
    earliest = None
    for index in reversed(range(min(lengths, default=0))):
        arm_cost = sum(getattr(arm[case].steps[index].spent, measure) for case in cases)
        base_cost = sum(getattr(base[case].steps[index].spent, measure) for case in cases)
        if arm_cost >= base_cost * (1 - ROUNDING):
            break
        earliest = arm[cases[0]].steps[index]
    return (earliest.turn, earliest.step) if earliest else None


def _ratio(
    pairs: Iterable[tuple[PairingKey, float | None, float | None]], sample: Sample
) -> Ratio | None:
    """The ratio of the pairs' sums. For its interval, each repeat or each scenario is one draw."""
    draws: dict[object, tuple[float, float]] = {}
    for case, arm_value, base_value in pairs:
        if arm_value is None or base_value is None:
            return None
        draw = getattr(case, sample)
        arm_sum, base_sum = draws.get(draw, (0, 0))
        draws[draw] = arm_sum + arm_value, base_sum + base_value
    arm_total = sum(arm_sum for arm_sum, _ in draws.values())
    base_total = sum(base_sum for _, base_sum in draws.values())
    if not base_total:
        return None
    return Ratio(arm_total / base_total, ratio_interval(list(draws.values())), sample)
