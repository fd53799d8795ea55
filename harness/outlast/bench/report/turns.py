"""The arms side by side, turn by turn; by step where the turns are few."""

from outlast.bench.analysis.comparison import Ratio
from outlast.bench.analysis.run_analysis import ArmComparison, RunAnalysis
from outlast.bench.analysis.summary import exhausting_call
from outlast.bench.analysis.timeline import timeline
from outlast.bench.report.columns import times
from outlast.io.write.document import Table
from outlast.io.write.figures import whole
from outlast.io.write.text import folded


def turn_table(analysis: RunAnalysis, compared: ArmComparison) -> Table:
    repeat, by_step = min(c.repeat for c in compared.arms[compared.baseline]), compared.by_step
    trials = {
        trial.start.arm: trial
        for trial in analysis.run.trials
        if (trial.start.scenario, trial.start.provider, trial.start.repeat)
        == (compared.scenario, compared.provider, repeat)
    }
    lines = {arm: timeline(analysis.results[t.start.key], by_step) for arm, t in trials.items()}
    base = lines[compared.baseline]
    columns: list[tuple[str, dict[int, str]]] = []
    splits = []
    for arm, points in lines.items():
        splits.append(len(columns) + 1)
        sizes = {at: whole(point.context_tokens) for at, point in points.items()}
        if last := exhausting_call(trials[arm]):
            size = last.prompt_tokens or last.local_tokens
            sizes[last.step if by_step else last.turn] = f"({whole(size)})"
        columns.append(("\n".join(folded(arm, 16)), sizes))
        if arm != compared.baseline:
            ratios = {at: points[at].ratio_to(base[at]) for at in points.keys() & base.keys()}
            written = {at: times(None if r is None else Ratio(r)) for at, r in ratios.items()}
            columns.append(("ratio", written))
        if any(point.cumulative_dropped_tokens for point in points.values()):
            dropped = {at: whole(point.cumulative_dropped_tokens) for at, point in points.items()}
            columns.append(("dropped\nso far", dropped))
    places = sorted({at for _, column in columns for at in column})
    which = f", in repeat {repeat}" if len(compared.arms[compared.baseline]) > 1 else ""
    return Table(
        [compared.unit, *(header for header, _ in columns)],
        [[str(at), *(column.get(at, "") for _, column in columns)] for at in places],
        caption=(
            f"Prompt tokens at the end of each {compared.unit}{which}, and their ratio to "
            f"{compared.baseline}. In brackets: the prompt that did not fit."
        ),
        splits=splits,
    )
