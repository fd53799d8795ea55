"""Presents the comparison of a cold and a warm run as a table and sentences."""

from collections.abc import Iterator

from outlast.diagnosis.compare.compare import ColdAndWarm
from outlast.diagnosis.explain.display import both_sides, where
from outlast.io.write.document import Block, Heading, Lines, Table
from outlast.io.write.formatting import UNKNOWN, fine_percent


def comparison_blocks(comparison: ColdAndWarm) -> Iterator[Block]:
    """Yield the comparison as the blocks of a report."""

    def milliseconds(value: float | None, sign: str = "") -> str:
        return UNKNOWN if value is None else f"{value:{sign},.0f} ms"

    yield Heading("Cold against warm")
    cold = ["cold", comparison.cold_label, milliseconds(comparison.cold_latency_ms)]
    warm = ["warm", comparison.warm_label, milliseconds(comparison.warm_latency_ms)]
    rows = [
        [*cold, fine_percent(comparison.cold_cache_share)],
        [*warm, fine_percent(comparison.warm_cache_share)],
    ]
    yield Table(["run", "label", "latency", "cached share"], rows, labels=2)
    spine = {True: "stable", False: "changed", None: "unknown"}[comparison.spine_stable]
    yield Lines(
        [
            f"Latency, warm minus cold: {milliseconds(comparison.latency_delta_ms, '+')}",
            f"The spine (system prompt, tools and prefix): {spine}",
        ]
    )
    yield Heading("Likely cache breaks")
    yield Lines(comparison.likely_cache_breaks or ["None in the fields that both runs give."])
    if real := comparison.difference:
        change = real.change
        yield Heading("The first difference")
        place = f"Call {real.call}: {change.cause}, in {where(real.section, real.message)}"
        yield Lines([place, *both_sides(change.cause, change.before, change.after)])
    for title, lines in (("Advice", comparison.advice), ("Notes", comparison.notes)):
        if lines:
            yield from (Heading(title), Lines(lines))
