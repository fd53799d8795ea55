"""The arms side by side, turn by turn; by step where the turns are few."""

from outlast.analysis.comparison import Ratio
from outlast.analysis.study import Contest, Study
from outlast.analysis.summary import exhausting_call
from outlast.analysis.timeline import timeline
from outlast.reports.document import Table
from outlast.reports.figures import times, whole
from outlast.reports.text import folded


def turn_table(study: Study, contest: Contest) -> Table:
    repeat = min(case.repeat for case in contest.arms[contest.baseline])
    trials = {
        trial.start.arm: trial
        for trial in study.run.trials
        if (trial.start.scenario, trial.start.provider, trial.start.repeat)
        == (contest.scenario, contest.provider, repeat)
    }
    lines = {
        arm: timeline(study.outcomes[trial.start.key], contest.by_step)
        for arm, trial in trials.items()
    }
    base = lines[contest.baseline]
    columns: list[tuple[str, dict[int, str]]] = []
    splits = []
    for arm, points in lines.items():
        splits.append(len(columns) + 1)
        sizes = {at: whole(point.context_tokens) for at, point in points.items()}
        if last := exhausting_call(trials[arm]):
            size = last.prompt_tokens or last.local_tokens
            sizes[last.step if contest.by_step else last.turn] = f"({whole(size)})"
        columns.append(("\n".join(folded(arm, 16)), sizes))
        if arm != contest.baseline:
            ratios = {at: points[at].ratio_to(base[at]) for at in points.keys() & base.keys()}
            written = {at: times(None if r is None else Ratio(r)) for at, r in ratios.items()}
            columns.append(("ratio", written))
        if any(point.cumulative_dropped_tokens for point in points.values()):
            dropped = {at: whole(point.cumulative_dropped_tokens) for at, point in points.items()}
            columns.append(("dropped\nso far", dropped))
    places = sorted({at for _, column in columns for at in column})
    which = f", in repeat {repeat}" if len(contest.arms[contest.baseline]) > 1 else ""
    return Table(
        [contest.unit, *(header for header, _ in columns)],
        [[str(at), *(column.get(at, "") for _, column in columns)] for at in places],
        caption=(
            f"Prompt tokens at the end of each {contest.unit}{which}, and their ratio to "
            f"{contest.baseline}. In brackets: the prompt that did not fit."
        ),
        splits=splits,
    )
