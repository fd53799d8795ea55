"""Two arms, like with like: trials are paired, and cut to the steps that both completed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from outlast.bench.analysis.confidence import ratio_interval
from outlast.bench.analysis.steps import RunningTotals
from outlast.bench.analysis.summary import TrialResult

TIE = 0.02

Measure = Literal["work_cost", "uncached_tokens"]
Sample = Literal["repeat", "scenario"]
"""What is drawn at random, and so what an interval ranges over."""


class PairingKey(NamedTuple):
    """The work that paired trials share."""

    scenario: str
    provider: str
    repeat: int


Trials = Mapping[PairingKey, TrialResult]
"""One arm's."""


@dataclass(frozen=True)
class Ratio:
    value: float
    interval: tuple[float, float] | None = None
    """Paired, at 95%. None for a single pair."""
    sample: Sample = "repeat"

    @property
    def close(self) -> bool:
        """Whether the smaller is within 2% of the larger. The slack is for rounding."""
        return abs(self.value - 1) <= TIE * max(1, self.value) + 1e-9

    @property
    def unsure(self) -> bool:
        return bool(self.interval and self.interval[0] <= 1 <= self.interval[1])

    @property
    def tie(self) -> bool:
        """Repeats differ by noise. Scenarios differ in truth, and their total is what it is."""
        return self.close or (self.unsure and self.sample == "repeat")


def by_arm(results: Iterable[TrialResult]) -> dict[str, dict[PairingKey, TrialResult]]:
    arms: dict[str, dict[PairingKey, TrialResult]] = defaultdict(dict)
    for result in results:
        scenario, arm, provider, repeat = result.summary.key
        arms[arm][PairingKey(scenario, provider, repeat)] = result
    return dict(arms)


def measure_for(arms: Iterable[Trials]) -> Measure | None:
    """Cost if it is known throughout and not free, else uncached tokens, else nothing."""
    ends = [trial.steps[-1].spent for trials in arms for trial in trials.values() if trial.steps]
    costs = {spent.work_cost for spent in ends}
    if None not in costs and costs != {0}:
        return "work_cost"
    return "uncached_tokens" if all(spent.uncached_tokens is not None for spent in ends) else None


def equal_work(
    arm: Trials, base: Trials
) -> Iterator[tuple[PairingKey, RunningTotals, RunningTotals]]:
    """What each had spent by the last step that both completed."""
    for case in sorted(arm.keys() & base.keys()):
        ours, theirs = arm[case].steps, base[case].steps
        if shared := min(len(ours), len(theirs)):
            yield case, ours[shared - 1].spent, theirs[shared - 1].spent


def shared_steps(arm: Trials, base: Trials) -> int:
    return sum(
        min(len(arm[case].steps), len(base[case].steps)) for case in arm.keys() & base.keys()
    )


def cost_ratio(arm: Trials, base: Trials, measure: str, sample: Sample = "repeat") -> Ratio | None:
    """`measure` is any figure of `RunningTotals`."""
    work = equal_work(arm, base)
    return _ratio(((c, getattr(a, measure), getattr(b, measure)) for c, a, b in work), sample)


def endurance_ratio(arm: Trials, base: Trials, sample: Sample = "repeat") -> Ratio | None:
    cases = sorted(arm.keys() & base.keys())
    return _ratio(((case, len(arm[case].steps), len(base[case].steps)) for case in cases), sample)


def cheaper_from(arm: Trials, base: Trials, measure: Measure) -> tuple[int, int] | None:
    """The turn and step from which `arm` stays the cheaper in all, over one scenario's repeats."""
    pairs = [(arm[case].steps, base[case].steps) for case in sorted(arm.keys() & base.keys())]
    found = None
    for index in reversed(range(min((len(steps) for pair in pairs for steps in pair), default=0))):
        ours = sum(getattr(steps[index].spent, measure) for steps, _ in pairs)
        theirs = sum(getattr(steps[index].spent, measure) for _, steps in pairs)
        if ours >= theirs * (1 - 1e-9):
            break
        found = pairs[0][0][index]
    return (found.turn, found.step) if found else None


def _ratio(
    pairs: Iterable[tuple[PairingKey, float | None, float | None]], sample: Sample
) -> Ratio | None:
    sums: dict[object, tuple[float, float]] = {}
    for case, ours, theirs in pairs:
        if ours is None or theirs is None:
            return None
        drawn = getattr(case, sample)
        before = sums.get(drawn, (0, 0))
        sums[drawn] = before[0] + ours, before[1] + theirs
    base = sum(theirs for _, theirs in sums.values())
    if not base:
        return None
    value = sum(ours for ours, _ in sums.values()) / base
    return Ratio(value, ratio_interval(list(sums.values())), sample)
