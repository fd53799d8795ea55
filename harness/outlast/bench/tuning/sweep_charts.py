"""Builds a sweep's Vega-Lite chart: lines of cost for one name, or a map of winners for two."""

import json
from collections.abc import Sequence
from itertools import cycle, islice, pairwise
from typing import Any

from outlast.bench.tuning.crossovers import crossovers, main_axis
from outlast.bench.tuning.grid import Axis
from outlast.bench.tuning.sweep import Point, Sweep
from outlast.io.write.charts import COLOURS, DOLLAR_TICKS, Spec, number, styled
from outlast.io.write.formatting import dollars
from outlast.io.write.terminal import printable

_NO_WINNER = "no winner"
_GREY = "#9ca3af"
_FINISHES = "finishes"
_RUNS_OUT = "runs out of context"
# Later lines have sparser dashes, so lines that coincide all show.
_DASHES = ([1, 0], [9, 4], [6, 5], [4, 5], [2, 4], [1, 3])
# Values that are closer than this share of the axis would run together, so all are spaced evenly.
_LEAST_GAP = 0.04
_GROUP_WIDTH = 0.5
_ROW_HEIGHT = 32
_CHART_HEIGHT = 380


def sweep_chart(sweep: Sweep) -> tuple[str, Spec | None]:
    """Return the chart's caption and specification. There is none if no cost is known."""
    if len(sweep.axes) > 1:
        caption = "The winner at each point"
        if any(point.winner_runs_out for point in sweep.points):
            caption += ". At †, it too runs out of context"
        return caption, styled(_winner_map(sweep))
    if not any(arm.cost is not None for point in sweep.points for arm in point.arms.values()):
        return "", None
    caption = f"Cost by {sweep.axes[0].name}, with the winner ringed"
    if crossovers(sweep) and sweep.axes[0].numbers:
        caption += ". It changes within each shaded band"
    return caption, styled(_cost_lines(sweep))


def _cost_lines(sweep: Sweep) -> Spec:
    [axis] = sweep.axes
    positions = _positions(axis)
    # Without lines, arms that cost the same would hide each other, so they stand side by side.
    step = 0 if axis.numbers else _GROUP_WIDTH / len(sweep.arms)
    middle = (len(sweep.arms) - 1) / 2
    offsets = {key: (index - middle) * step for index, key in enumerate(sweep.arms)}
    rows = [
        {
            "position": positions[point.values[axis.name]] + offsets[key],
            "value": printable(point.values[axis.name]),
            "arm": printable(key),
            "cost": arm.cost,
            # A cost for only part of the work is no point of the arm's line.
            "whole_cost": None if arm.exhausted else arm.cost,
            "ending": _RUNS_OUT if arm.exhausted else _FINISHES,
            "wins": key == point.winner,
        }
        for point in sweep.points
        for key, arm in point.arms.items()
        if arm.cost is not None and not arm.failed
    ]
    arms = [*map(printable, sweep.arms)]
    x = _position_encoding(axis, positions)
    place = {"x": x, "y": number("cost", "cost", axis=DOLLAR_TICKS)}
    colour = {"field": "arm", "title": None, "scale": _scale(arms, COLOURS)}
    runs_out = any(row["ending"] == _RUNS_OUT for row in rows)
    shape = {
        "field": "ending",
        "scale": _scale([_FINISHES, _RUNS_OUT], ["circle", "cross"]),
        "legend": {"title": None} if runs_out else None,
    }
    tooltip = [
        {"field": "value", "title": printable(axis.name)},
        {"field": "arm"},
        number("cost", "cost", format="$,.4f"),
        {"field": "ending"},
    ]
    dots = {
        "mark": {"type": "point", "filled": True, "size": 70, "opacity": 1},
        "encoding": {**place, "color": colour, "shape": shape, "tooltip": tooltip},
    }
    rings = {
        "transform": [{"filter": "datum.wins"}],
        "mark": {"type": "point", "size": 260, "strokeWidth": 2, "opacity": 1},
        "encoding": {**place, "color": colour},
    }
    layers: list[Spec] = [rings, dots]
    # Values without an order, such as providers, have nothing between them to draw.
    if axis.numbers:
        dashes = {"field": "arm", "title": None, "scale": _scale(arms, _DASHES)}
        y = place["y"] | {"field": "whole_cost"}
        lines = {
            "mark": "line",
            "encoding": {"x": x, "y": y, "color": colour, "strokeDash": dashes},
        }
        layers = [_crossover_bands(sweep, positions, x), lines, *layers]
    rows.sort(key=lambda row: bool(row["wins"]))  # The winner is drawn last, and so on top.
    return {"data": {"values": rows}, "layer": layers, "height": _CHART_HEIGHT}


def _crossover_bands(sweep: Sweep, positions: dict[str, float], x: Spec) -> Spec:
    rows = [
        {
            "position": positions[crossover.between[0]],
            "end": positions[crossover.between[1]],
            "crossover": " → ".join(printable(arm or _NO_WINNER) for arm in crossover.winners),
        }
        for crossover in crossovers(sweep)
    ]
    return {
        "data": {"values": rows},
        "mark": {"type": "rect", "color": _GREY, "opacity": 0.2, "stroke": "white"},
        "encoding": {"x": x, "x2": {"field": "end"}, "tooltip": [{"field": "crossover"}]},
    }


def _positions(axis: Axis) -> dict[str, float]:
    """Return where each value stands: at its quantity, or evenly spaced if those would crowd."""
    if numbers := axis.numbers:
        ordered = sorted(numbers.values())
        least_gap = _LEAST_GAP * (ordered[-1] - ordered[0])
        if all(later - earlier > least_gap for earlier, later in pairwise(ordered)):
            return numbers
    return {value: index for index, value in enumerate(axis.ordered)}


def _position_encoding(axis: Axis, positions: dict[str, float]) -> Spec:
    """Return the x encoding, whose ticks show the values as they were typed."""
    ticks = [positions[value] for value in axis.ordered]
    labels = json.dumps([*map(printable, axis.ordered)], ensure_ascii=False)
    title = printable(axis.name)
    if axis.numbers and positions != axis.numbers:
        title += " (not to scale)"
    options = {
        "values": ticks,
        "labelExpr": f"{labels}[indexof({json.dumps(ticks)}, datum.value)]",
        "labelOverlap": "greedy" if axis.numbers else False,
        "labelAngle": 0 if axis.numbers else -30,
        "labelFlush": False,
        "labelSeparation": 6,
    }
    scale = {"zero": False, "nice": False, "padding": 24}
    return number("position", title, axis=options, scale=scale)


def _winner_map(sweep: Sweep) -> Spec:
    across = main_axis(sweep)
    [down] = [axis for axis in sweep.axes if axis is not across]
    rows = [
        {
            "across": printable(point.values[across.name]),
            "down": printable(point.values[down.name]),
            "winner": printable(point.winner or _NO_WINNER),
            "cost": _winning_cost(point),
            "runs_out": point.winner_runs_out,
        }
        for point in sweep.points
    ]
    colours = dict(zip(map(printable, sweep.arms), cycle(COLOURS))) | {_NO_WINNER: _GREY}
    winners = [name for name in colours if any(row["winner"] == name for row in rows)]
    place = {"x": _cells_encoding("across", across), "y": _cells_encoding("down", down)}
    tooltip = [
        {"field": "across", "title": printable(across.name)},
        {"field": "down", "title": printable(down.name)},
        {"field": "winner"},
        {"field": "cost"},
    ]
    scale = _scale(winners, [colours[name] for name in winners])
    colour = {"field": "winner", "title": None, "scale": scale}
    cells = {
        "mark": {"type": "rect", "stroke": "white", "strokeWidth": 2},
        "encoding": {**place, "color": colour, "tooltip": tooltip},
    }
    marks = {
        "transform": [{"filter": "datum.runs_out"}],
        "mark": {"type": "text", "text": "†", "color": "white", "fontSize": 16},
        "encoding": place,
    }
    return {
        "data": {"values": rows},
        "layer": [cells, marks],
        "height": _ROW_HEIGHT * len(down.values),
        "autosize": {"type": "fit-x", "contains": "padding"},
    }


def _winning_cost(point: Point) -> str:
    return dollars(point.arms[point.winner].cost if point.winner else None)


def _cells_encoding(field: str, axis: Axis) -> Spec:
    return {
        "field": field,
        "type": "ordinal",
        "title": printable(axis.name),
        "scale": {"domain": [*map(printable, axis.ordered)]},
        "axis": {"labelAngle": 0, "labelLimit": 120, "labelOverlap": "greedy", "ticks": False},
    }


def _scale(domain: Sequence[str], choices: Sequence[Any]) -> Spec:
    return {"domain": [*domain], "range": [*islice(cycle(choices), len(domain))]}
