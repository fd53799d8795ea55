"""Builds the `--per-turn` table, which sets the arms' prompt sizes side by side.

It has a row for each turn, or for each step where a scenario has too few turns.
"""

from outlast.bench.analysis.comparison import Ratio
from outlast.bench.analysis.run_analysis import ArmComparison, RunAnalysis
from outlast.bench.analysis.summary import exhausting_call
from outlast.bench.analysis.timeline import TimelinePoint, timeline
from outlast.bench.report.ratios import format_ratio
from outlast.io.write.document import Table
from outlast.io.write.formatting import whole
from outlast.io.write.text import folded

_ARM_HEADER_WIDTH = 16


def turn_table(analysis: RunAnalysis, compared: ArmComparison) -> Table:
    """Return a table of each arm's prompt size, ratio and dropped tokens, in the first repeat."""
    baseline_trials = compared.arms[compared.baseline]
    repeat = min(pairing.repeat for pairing in baseline_trials)
    trials = {
        trial.start.arm: trial
        for trial in analysis.run.trials
        if (trial.start.scenario, trial.start.provider, trial.start.repeat)
        == (compared.scenario, compared.provider, repeat)
    }
    timelines = {
        arm: timeline(analysis.results[trial.start.key], compared.by_step)
        for arm, trial in trials.items()
    }
    baseline = timelines[compared.baseline]
    # Each column is a header, and its cells by the number of the turn or step.
    columns: list[tuple[str, dict[int, str]]] = []
    splits = []
    for arm, points in timelines.items():
        splits.append(len(columns) + 1)
        sizes = {number: whole(point.context_tokens) for number, point in points.items()}
        if too_long := exhausting_call(trials[arm]):
            size = too_long.prompt_tokens or too_long.local_tokens
            sizes[too_long.step if compared.by_step else too_long.turn] = f"({whole(size)})"
        columns.append(("\n".join(folded(arm, _ARM_HEADER_WIDTH)), sizes))
        if arm != compared.baseline:
            columns.append(("ratio", _ratio_cells(points, baseline)))
        if any(point.cumulative_dropped_tokens for point in points.values()):
            dropped = {
                number: whole(point.cumulative_dropped_tokens) for number, point in points.items()
            }
            columns.append(("dropped\nso far", dropped))
    numbers = sorted({number for _, cells in columns for number in cells})
    which_repeat = f", in repeat {repeat}" if len(baseline_trials) > 1 else ""
    return Table(
        [compared.unit, *(header for header, _ in columns)],
        [[str(number), *(cells.get(number, "") for _, cells in columns)] for number in numbers],
        caption=(
            f"Prompt tokens at the end of each {compared.unit}{which_repeat}, and their ratio to "
            f"{compared.baseline}. In brackets: the prompt that did not fit."
        ),
        splits=splits,
    )


def _ratio_cells(
    points: dict[int, TimelinePoint], baseline: dict[int, TimelinePoint]
) -> dict[int, str]:
    cells = {}
    for number in points.keys() & baseline.keys():
        ratio = points[number].ratio_to(baseline[number])
        cells[number] = format_ratio(None if ratio is None else Ratio(ratio))
    return cells
