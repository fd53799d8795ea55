"""A cold run and a warm one, in words and a table."""

from collections.abc import Iterator

from outlast.diagnosis.compare import ColdAndWarm
from outlast.diagnosis.display import both_sides, share, where
from outlast.display.document import Block, Heading, Lines, Table
from outlast.display.figures import UNKNOWN


def comparison_blocks(found: ColdAndWarm) -> Iterator[Block]:
    def milliseconds(value: float | None, sign: str = "") -> str:
        return UNKNOWN if value is None else f"{value:{sign},.0f} ms"

    yield Heading("Cold against warm")
    cold = ["cold", found.cold_label, milliseconds(found.cold_latency_ms)]
    warm = ["warm", found.warm_label, milliseconds(found.warm_latency_ms)]
    rows = [[*cold, share(found.cold_cache_share)], [*warm, share(found.warm_cache_share)]]
    yield Table(["run", "label", "latency", "cached share"], rows, labels=2)
    spine = {True: "stable", False: "changed", None: "unknown"}[found.spine_stable]
    yield Lines(
        [
            f"Latency, warm less cold: {milliseconds(found.latency_delta_ms, '+')}",
            f"The spine (system prompt, tools and prefix): {spine}",
        ]
    )
    yield Heading("Likely cache breaks")
    yield Lines(found.likely_cache_breaks or ["None in the fields that both runs give."])
    if real := found.difference:
        change = real.change
        yield Heading("The first difference")
        place = f"Call {real.call}: {change.cause}, in {where(real.section, real.message)}"
        yield Lines([place, *both_sides(change.cause, change.before, change.after)])
    for title, lines in (("Advice", found.advice), ("Notes", found.notes)):
        if lines:
            yield from (Heading(title), Lines(lines))
