"""Finds where a sweep's winner changes, and says in sentences where each arm wins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from outlast.bench.tuning.grid import Axis
from outlast.bench.tuning.sweep import Point, Sweep
from outlast.io.write.formatting import dollars, listed

_MODEL_NAMES = ("provider", "model")
MODELS_DIFFER = (
    "The models' tokenizers and quality differ. A simulation measures neither, so the cheapest "
    "model may not be the best for the work."
)


class Slice(NamedTuple):
    """The points along one axis, in order, while any other name stays at one value."""

    axis: Axis
    where: dict[str, str]
    points: list[Point]


@dataclass(frozen=True)
class Crossover:
    """Two neighbouring values with different winners. None stands for no winner."""

    name: str
    between: tuple[str, str]
    winners: tuple[str | None, str | None]
    where: dict[str, str]
    """The value of the other name, in a sweep of two."""


class CheapestPair(NamedTuple):
    """The model and arm that do all the work for the least."""

    model: str
    provider: str
    arm: str
    cost: float
    where: dict[str, str]
    """The value of any name that is varied beside the provider or the model."""


def slices(sweep: Sweep, axis: Axis) -> Iterator[Slice]:
    """Yield the points along the axis, for each value of the other."""
    others = [other for other in sweep.axes if other is not axis]
    for where in [{other.name: value} for other in others for value in other.ordered] or [{}]:
        yield Slice(axis, where, [sweep.at({**where, axis.name: value}) for value in axis.ordered])


def crossovers(sweep: Sweep) -> list[Crossover]:
    """Return every change of winner between neighbouring values, along each axis."""
    return [
        Crossover(
            axis.name,
            (before.values[axis.name], after.values[axis.name]),
            (before.winner, after.winner),
            line.where,
        )
        for axis in sweep.axes
        for line in slices(sweep, axis)
        for before, after in pairwise(line.points)
        if before.winner != after.winner
    ]


def main_axis(sweep: Sweep) -> Axis:
    """Return the axis that sentences and the map run along: the first whose values are in order."""
    return min(sweep.axes, key=lambda axis: (len(axis.values) == 1, axis.numbers is None))


def winner_lines(sweep: Sweep) -> list[str]:
    """Return the sentences that say where each arm wins."""
    axis = main_axis(sweep)
    outcomes = {_outcome(point) for point in sweep.points}
    if len(outcomes) == 1:
        winner, runs_out = outcomes.pop()
        if winner is None:
            return ["No point has a winner, so there is no crossover."]
        return [f"{_claim(winner, 'at every point', runs_out)}, so there is no crossover."]
    lines = []
    for line in slices(sweep, axis):
        stretches = [*_stretches(line)]
        if line.where:
            lines.append(f"With {assignments(line.where)}, {'; '.join(stretches)}.")
        else:
            lines += [f"{stretch}." for stretch in stretches]
    return lines


def compares_models(sweep: Sweep) -> bool:
    """Whether the sweep varies the provider or the model."""
    settings = {(point.provider, *point.models) for point in sweep.points}
    return len(settings) > 1 and any(axis.name in _MODEL_NAMES for axis in sweep.axes)


def cheapest_pairs(sweep: Sweep) -> list[CheapestPair]:
    """Return the cheapest model and arm, for each value of any other name that is varied.

    Only arms that may win are counted, and only if they finish, so that all did the same work.
    """
    if not compares_models(sweep):
        return []
    groups: dict[str, list[CheapestPair]] = {}
    for point in sweep.points:
        where = {name: value for name, value in point.values.items() if name not in _MODEL_NAMES}
        groups.setdefault(assignments(where), []).extend(
            CheapestPair(model_name(point), point.provider, arm.name, arm.cost, where)
            for arm in sorted(point.arms.values(), key=lambda arm: arm.name != point.verdict.winner)
            if arm.name in point.verdict.cheapest and arm.cost is not None and not arm.exhausted
        )
    return [min(pairs, key=lambda pair: pair.cost) for pairs in groups.values() if pairs]


def model_lines(sweep: Sweep) -> list[str]:
    """Return the sentences on the cheapest model and arm, for a sweep over providers or models."""
    if not compares_models(sweep):
        return []
    lines = []
    alike: dict[tuple[str, str, str], list[CheapestPair]] = {}
    for pair in cheapest_pairs(sweep):
        alike.setdefault((pair.model, pair.provider, pair.arm), []).append(pair)
    for (model, provider, arm), pairs in alike.items():
        where = {name: ",".join(pair.where[name] for pair in pairs) for name in pairs[0].where}
        opening = f"With {assignments(where)}, the" if where else "The"
        host = "" if model == provider else f" on {provider}"
        cost = f", at {dollars(pairs[0].cost)}" if len(pairs) == 1 else ""
        lines.append(f"{opening} cheapest pair is {model}{host} with {arm}{cost}.")
    lines = lines or ["No pair of model and arm finishes at a known price."]
    unpriced = [
        model_name(point)
        for point in sweep.points
        if all(arm.cost is None for arm in point.arms.values())
    ]
    if unpriced:
        lines.append(f"Not compared, for lack of prices: {listed([*dict.fromkeys(unpriced)])}.")
    return [*lines, MODELS_DIFFER]


def model_name(point: Point) -> str:
    """Return the point's model, or its provider if the profile names no model."""
    return listed(point.models) or point.provider


def assignments(values: dict[str, str]) -> str:
    """Return values as they are typed, such as `pause=6m and turns=10`."""
    return listed([f"{name}={value}" for name, value in values.items()])


def _outcome(point: Point) -> tuple[str | None, bool]:
    """Return the point's winner, and whether even that arm runs out of context."""
    return point.winner, point.winner_runs_out


def _stretches(line: Slice) -> Iterator[str]:
    """Yield a claim for each run of values that have the same outcome."""
    groups: list[tuple[tuple[str | None, bool], list[str]]] = []
    for outcome, points in groupby(line.points, _outcome):
        values = [point.values[line.axis.name] for point in points]
        earlier = [group for key, group in groups if key == outcome]
        if earlier and line.axis.numbers is None:
            earlier[0].extend(values)  # Values without an order have no stretches to keep apart.
        else:
            groups.append((outcome, values))
    for (winner, runs_out), values in groups:
        yield _claim(winner, _span(line.axis, values), runs_out)


def _span(axis: Axis, values: Sequence[str]) -> str:
    if axis.numbers is None:
        return f"with {listed(values, len(values))}"
    return f"at {values[0]}" if len(values) == 1 else f"from {values[0]} to {values[-1]}"


def _claim(winner: str | None, span: str, runs_out: bool) -> str:
    claim = f"{winner or 'no arm'} wins {span}"
    return f"{claim}, though it too runs out of context" if runs_out else claim
