"""Combines an arm's trials in one comparison into the figures that reports show."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from outlast.bench.analysis.arithmetic import mean, share, total, weighted_mean
from outlast.bench.analysis.break_even import BreakEven, break_even_against
from outlast.bench.analysis.comparison import Ratio, Trials, cost_ratio
from outlast.bench.analysis.eligibility import Objection, dropped, is_summariser, kept_share
from outlast.bench.analysis.run_analysis import ArmComparison, BaselineComparison
from outlast.bench.analysis.summary import TrialSummary


@dataclass(frozen=True)
class ArmTotals:
    """One arm's figures, over its repeats and scenarios.

    A `figure` is the name of a field of `TrialSummary`.
    """

    compared: ArmComparison
    arm: str

    @property
    def by_case(self) -> Trials:
        """All of the arm's trials, by the work that each played."""
        return self.compared.arms[self.arm]

    @cached_property
    def played(self) -> list[TrialSummary]:
        """All of the arm's trials, including those that were cut short."""
        return [trial.summary for trial in self.by_case.values()]

    @cached_property
    def trials(self) -> list[TrialSummary]:
        """The trials that the figures cover.

        One that was cut short would drag a mean down, so it counts only if there is no other.
        """
        return [trial for trial in self.played if not trial.cut_short] or self.played

    @property
    def to_baseline(self) -> BaselineComparison:
        return self.compared.to_baseline[self.arm]

    def versus(self, rival: "ArmTotals") -> Ratio | None:
        """This arm's cost divided by the rival's, over the steps that both completed."""
        pair = self.by_case, rival.by_case
        measure = self.compared.verdict.measure
        return cost_ratio(*pair, measure, self.compared.sample) if measure else None

    def break_even(self, rival: "ArmTotals | None" = None) -> BreakEven | None:
        """The further steps that would cancel a lossy saving on the rival, or on the baseline."""
        rival = rival or ArmTotals(self.compared, self.compared.baseline)
        return break_even_against(self.by_case, rival.by_case, self.versus(rival))

    def mean(self, figure: str) -> float | None:
        """The figure's mean over the trials that have it."""
        values = (getattr(trial, figure) for trial in self.trials)
        return mean(value for value in values if value is not None)

    def total(self, figure: str) -> float | None:
        """The figure summed over scenarios, and averaged over repeats."""
        repeats = Counter(trial.scenario for trial in self.trials)
        return total(
            share(getattr(trial, figure), repeats[trial.scenario]) for trial in self.trials
        )

    def weighted(self, figure: str, weight: str) -> float | None:
        """The figure's mean weighted by another, such as `repeat_read_share` by `reads`."""
        pairs = ((getattr(trial, figure), getattr(trial, weight)) for trial in self.trials)
        return weighted_mean(pairs)

    @property
    def kept(self) -> float | None:
        return kept_share(self.by_case)

    @property
    def missing(self) -> float | None:
        return self.weighted("missing", "steps_completed")

    @property
    def dropped(self) -> list[str]:
        """The kinds of text that the arm dropped or shortened."""
        return dropped(self.by_case)

    @property
    def is_summariser(self) -> bool:
        return is_summariser(self.by_case)

    @property
    def objections(self) -> list[Objection]:
        """What keeps the arm from winning at any price."""
        return self.compared.loss_limits.objections(self.by_case)

    @property
    def cached_share(self) -> float | None:
        return share(self.total("cached_tokens"), self.total("prompt_tokens"))

    @property
    def length(self) -> float:
        """The turns that the arm completed, or the steps if the comparison goes by step."""
        return self.total(f"{self.compared.unit}s_completed") or 0

    @property
    def cut_short(self) -> bool:
        """Whether every one of the arm's trials was cut short."""
        return all(trial.cut_short for trial in self.played)

    @property
    def finished(self) -> bool:
        """Whether every trial that counts reached the end of its scenario."""
        return all(trial.status == "completed" for trial in self.trials)


def arm_totals(compared: ArmComparison) -> list[ArmTotals]:
    """The totals of each arm in the comparison."""
    return [ArmTotals(compared, arm) for arm in compared.arms]
