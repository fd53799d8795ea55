"""Plays the same arms at every point of a grid of settings.

Each point is planned, played and judged by the code of `outlast run`, so it equals the run with
those settings. Only its figures are kept, since the calls of a whole grid would not fit in memory.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from outlast.bench.analysis.arm_totals import ArmTotals
from outlast.bench.analysis.run_analysis import ArmComparison, analyse
from outlast.bench.analysis.verdict import Verdict
from outlast.bench.ledger.folder import Run, StoredTrial
from outlast.bench.ledger.records import UNPRICED
from outlast.bench.report.caveats import caveats
from outlast.bench.report.data import as_data
from outlast.bench.runner.execution.in_memory import play_in_memory
from outlast.bench.runner.planning.overrides import RunInputs
from outlast.bench.runner.planning.plan import Plan
from outlast.bench.runner.settings import Settings
from outlast.bench.tuning.grid import Axis, grid_of
from outlast.bench.tuning.playing import play_trials
from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.write.formatting import listed, plural
from outlast.io.write.terminal import note, warning_once


class ArmAtPoint(NamedTuple):
    """How one arm did at one point."""

    name: str
    """The arm's name in that run, which includes any setting that is varied."""
    cost: float | None
    exhausted: bool
    """Whether it ran out of context in any trial, so that its cost is for only part of the work."""
    failed: bool
    """Whether a trial ended in an error."""


@dataclass(frozen=True)
class Point:
    """The result of one combination of values."""

    values: dict[str, str]
    arms: dict[str, ArmAtPoint]
    """The arms, by the names that they have at every point."""
    verdict: Verdict
    provider: str
    models: list[str]
    caveats: list[str]
    data: dict[str, Any]
    """The JSON report of the run with these settings."""

    @property
    def winner(self) -> str | None:
        """The key in `arms` of the arm that wins, or None if none does."""
        return next(
            (key for key, arm in self.arms.items() if arm.name == self.verdict.winner), None
        )

    @property
    def winner_runs_out(self) -> bool:
        """Whether even the winner runs out of context."""
        return self.winner is not None and self.arms[self.winner].exhausted


@dataclass(frozen=True)
class Sweep:
    """All the points of a sweep, in the order in which their values were typed."""

    settings: Settings
    scenarios: list[str]
    axes: Sequence[Axis]
    points: list[Point]
    notes: list[str]

    @property
    def arms(self) -> list[str]:
        return [*self.points[0].arms]

    def at(self, values: Mapping[str, str]) -> Point:
        return next(point for point in self.points if point.values == values)


def sweep(inputs: RunInputs, axes: Sequence[Axis]) -> Sweep:
    """Play every point of the axes' grid, and return the results."""
    for axis in axes:
        if axis.name in inputs.settings.params:
            raise InputError(
                f"--vary {axis.name}: --set sets it too. Give it to only one of the two flags."
            )
    grid = grid_of(axes)
    inputs.warn_of_unused(grid[0])
    # Every point is planned before any is played, so that a bad value costs no waiting.
    with warning_once():
        inputs = inputs.with_set_applied().with_arms_named()
        at_points = [inputs.with_values(values, "--vary") for values in grid]
        plans = _plans(at_points)
    trials = [trial for plan in plans for trial in plan.trials]
    note(f"Playing {plural(len(grid), 'point')}, {plural(len(trials), 'trial')} in all.")

    points: list[Point] = []
    pending: list[StoredTrial] = []
    for played in play_trials(partial(play_in_memory, describes_prompts=True), trials):
        pending.append(played)
        index = len(points)
        if len(pending) == len(plans[index].trials):
            names = dict(zip(inputs.settings.arms, at_points[index].settings.arms, strict=True))
            points.append(_judge(Run(plans[index].manifest, pending), grid[index], names))
            pending = []
    scenarios = [*plans[0].manifest.scenarios]
    return Sweep(inputs.settings, scenarios, axes, points, _notes(plans, grid))


def _plans(at_points: Sequence[RunInputs]) -> list[Plan]:
    # Listed prices change with time, so all points are priced at one moment.
    created = datetime.now(UTC).isoformat(timespec="seconds")
    plans: list[Plan] = []
    for inputs in at_points:
        plan = inputs.plan(created)
        if len(plan.trials) * len(at_points) > limits.TRIALS:
            raise InputError(
                f"--vary: {len(plan.trials) * len(at_points):,} trials are over the limit of "
                f"{limits.TRIALS:,}. List fewer values, or lower --repeats."
            )
        if len({trial.start.provider for trial in plan.trials} - {UNPRICED}) > 1:
            raise InputError(
                "a sweep needs one provider for each run. Give --provider once, or compare several "
                "with --vary provider=A,B."
            )
        if len(set(inputs.settings.arms)) < len(inputs.settings.arms):
            arms = listed(inputs.settings.arms)
            raise InputError(f"--vary makes two arms the same: {arms}. Leave one out.")
        plans.append(plan)
    return plans


def _judge(run: Run, values: dict[str, str], names: Mapping[str, str]) -> Point:
    """Return a played point's figures. `names` gives each arm's name in this run."""
    analysis = analyse(run)
    # Totals decide where there are several scenarios, and they leave out logs that have no prices.
    candidates = [*analysis.totals, *analysis.comparisons]
    compared = min(candidates, key=lambda candidate: candidate.provider == UNPRICED)
    models = (
        profile.model
        for pairing in compared.arms[compared.baseline]
        for profile in analysis.models(pairing.scenario, pairing.provider)
    )
    warnings = caveats(analysis.comparisons, name_unchanged=False)
    if any(other.provider == UNPRICED != compared.provider for other in candidates):
        warnings.append("Logs whose model has no price are left out. Give them with --prices FILE.")
    return Point(
        values,
        {key: _arm_at_point(compared, name) for key, name in names.items()},
        compared.verdict,
        compared.provider,
        [*dict.fromkeys(filter(None, models))],
        warnings,
        as_data([analysis], per_turn=False),
    )


def _arm_at_point(compared: ArmComparison, name: str) -> ArmAtPoint:
    totals = ArmTotals(compared, name)
    return ArmAtPoint(
        name,
        totals.total("cost"),
        exhausted=any(trial.status == "exhausted" for trial in totals.played),
        failed=any(trial.cut_short for trial in totals.played),
    )


def _notes(plans: Sequence[Plan], grid: Sequence[Mapping[str, str]]) -> list[str]:
    """Return a note if some values of `turns` ask for more than the scenario has."""
    notes: dict[str, None] = {}
    for plan, values in zip(plans, grid, strict=True):
        scripted = max(trial.workload.turns for trial in plan.trials)
        if "turns" in values and (plan.settings.turns or 0) > scripted:
            more = "To play more, make its `repeat` a parameter, and vary that."
            notes[f"The scenario ends after {plural(scripted, 'turn')}. {more}"] = None
    return [*notes]
