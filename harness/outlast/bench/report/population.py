"""Builds the table of what a conversation costs, for scenarios whose pauses or lengths vary."""

from collections.abc import Iterator, Sequence

from outlast.bench.analysis.population import populations
from outlast.bench.analysis.run_analysis import ArmComparison, RunAnalysis
from outlast.io.write.document import Table
from outlast.io.write.formatting import dollars, percent

# With fewer conversations than this, not even one is expected above the 95th percentile.
_ENOUGH_FOR_PERCENTILE = 20


def population_tables(
    analysis: RunAnalysis, comparisons: Sequence[ArmComparison]
) -> Iterator[Table]:
    """Yield a table for each of the comparisons that is of a population of conversations."""
    for compared in comparisons:
        if not (arms := populations(analysis, compared)):
            continue
        rows = [
            [
                arm.arm,
                *map(dollars, (arm.mean_cost, arm.median_cost, arm.p95_cost)),
                percent(arm.exhausted_share),
            ]
            for arm in arms
        ]
        count = max(arm.conversations for arm in arms)
        notes = []
        if any(arm.exhausted_share for arm in arms):
            notes.append("One that ran out of context counts with what it had cost until then.")
        if count < _ENOUGH_FOR_PERCENTILE:
            notes.append("So few say little of the 95th percentile. Try --repeats 100.")
        unit = analysis.run.manifest.scenarios[arms[0].scenario].population
        where = f" on {compared.provider}" if len(comparisons) > 1 else ""
        yield Table(
            ["arm", "mean", "median", "95th\npercentile", "run out\nof context"],
            rows,
            caption=f"The cost of a {unit}{where}, over {count:,} of them:",
            notes=notes,
        )
