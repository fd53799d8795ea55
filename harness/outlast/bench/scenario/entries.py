"""Goes through a scenario's turns and steps as they are written, without unfolding them."""

from collections.abc import Iterable, Iterator

from outlast.bench.scenario.ranges import most
from outlast.bench.scenario.schema import Step, Turn


def every_entry(entries: tuple[Turn, ...] | tuple[Step, ...]) -> Iterator[Turn | Step]:
    """Yield the turns and steps as they are written, including those of sub-agents."""
    for entry in entries:
        yield entry
        inner = entry if isinstance(entry, Turn) else entry.agent
        if inner:
            yield from every_entry(inner.turns or inner.steps)


def count_turns(turns: Iterable[Turn]) -> int:
    """Return the most turns that these can make, with groups and repeats unfolded."""
    return sum(most(turn.repeat) * (count_turns(turn.turns) or 1) for turn in turns)
