"""Renders the result of `outlast sweep` as a table, Markdown, JSON, CSV or a page."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import product
from typing import Any

from outlast.bench.analysis.eligibility import is_yardstick
from outlast.bench.ledger.records import FORMAT
from outlast.bench.tuning.crossovers import (
    assignments,
    cheapest_pairs,
    compares_models,
    crossovers,
    main_axis,
    model_lines,
    model_name,
    winner_lines,
)
from outlast.bench.tuning.run_command import run_command
from outlast.bench.tuning.sweep import ArmAtPoint, Point, Sweep
from outlast.errors import CutShort
from outlast.io.write.document import Block, Heading, Lines, Preformatted, Table
from outlast.io.write.formatting import dollars, listed
from outlast.io.write.result import CommandResult
from outlast.io.write.text import csv_of

_RAN_OUT = "†"
_MAY_NOT_WIN = "‡"
_TIE = " (tie)"
_NO_WINNER = "none"
_MAX_CAVEATS = 8


def sweep_result(sweep: Sweep) -> CommandResult:
    """Make the report of a sweep. Its exit code says whether any trial had an error."""
    has_failed = any(arm.failed for point in sweep.points for arm in point.arms.values())
    return CommandResult(
        lambda: _as_json(sweep),
        lambda: _blocks(sweep),
        {"csv": lambda: _as_csv(sweep), "html": lambda: _as_html(sweep)},
        conclusion="\n".join(_verdict_lines(sweep)),
        finish=lambda: CutShort.exit_code if has_failed else 0,
    )


def _as_json(sweep: Sweep) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "points": [
            {
                "values": point.values,
                "winner": point.verdict.winner,
                "provider": point.provider,
                "models": point.models,
                **{key: value for key, value in point.data.items() if key != "format"},
            }
            for point in sweep.points
        ],
        "crossovers": [asdict(crossover) for crossover in crossovers(sweep)],
        "cheapest": [pair._asdict() for pair in cheapest_pairs(sweep)],
        "text": " ".join(_verdict_lines(sweep)),
    }


def _as_csv(sweep: Sweep) -> str:
    """Return a row for each arm at each point."""
    rows = [
        {"model": model_name(point), "provider": point.provider}
        | {f"vary.{name}": value for name, value in point.values.items()}
        | {"arm": arm.name, "cost": arm.cost, "exhausted": arm.exhausted, "failed": arm.failed}
        | {"winner": arm.name == point.verdict.winner}
        for point in sweep.points
        for arm in point.arms.values()
    ]
    return csv_of(rows)


def _as_html(sweep: Sweep) -> str:
    from outlast.bench.tuning.sweep_charts import sweep_chart
    from outlast.io.write.page import html_blocks, html_figure, html_page, html_section

    body = [
        html_section("verdict", _verdict_lines(sweep)),
        html_section("caveats", _caveats(sweep)),
    ]
    body += html_blocks([Heading(_title(sweep))])
    caption, spec = sweep_chart(sweep)
    if spec:
        body.append(html_figure(caption))
    body += html_blocks([_table(sweep), _command(sweep)])
    title = f"{listed(sweep.scenarios, 3)} by {listed([axis.name for axis in sweep.axes])}"
    return html_page(title, body, [spec] if spec else [])


def _blocks(sweep: Sweep) -> Iterator[Block]:
    yield Heading(_title(sweep))
    yield _table(sweep)
    yield Lines(_caveats(sweep))
    yield Lines(_verdict_lines(sweep))
    yield _command(sweep)


def _title(sweep: Sweep) -> str:
    title = f"Sweep of {listed(sweep.scenarios, 3)}"
    if len({point.provider for point in sweep.points}) == 1:
        title += f" on {sweep.points[0].provider}"
    facts = [*([] if compares_models(sweep) else sweep.points[0].models[:3]), "simulated"]
    if sweep.settings.repeats > 1:
        facts.append(f"mean of {sweep.settings.repeats} repeats")
    return f"{title} ({', '.join([*facts, *sweep.settings.set])})"


def _verdict_lines(sweep: Sweep) -> list[str]:
    lines = winner_lines(sweep)
    name = main_axis(sweep).name
    if len({point.winner for point in sweep.points}) > 1:
        along = f". Along the values of {name}" if len(sweep.axes) > 1 else f" with {name}"
        lines.insert(0, f"The winner changes{along}:")
    return [*lines, *model_lines(sweep)]


def _table(sweep: Sweep) -> Table:
    """Return the table with a row for each point."""
    names = [axis.name for axis in sweep.axes]
    shows_model = compares_models(sweep) and "model" not in names
    rows = []
    for values in product(*(axis.ordered for axis in sweep.axes)):
        point = sweep.at(dict(zip(names, values, strict=True)))
        costs = [_cost_cell(point, arm) for arm in point.arms.values()]
        model = [model_name(point)] if shows_model else []
        rows.append([*values, *model, _winner_cell(point), *costs])

    labels = [*names, "model", "winner"] if shows_model else [*names, "winner"]
    table = Table([*labels, *sweep.arms], rows, labels=len(labels))
    splits = range(len(labels), len(table.headers))
    return replace(table, splits=splits, notes=[*_table_notes(sweep, rows)])


def _cost_cell(point: Point, arm: ArmAtPoint) -> str:
    if arm.failed:
        return "(error)"
    is_barred = arm.name in (*point.verdict.forgetful, *point.verdict.lossy)
    marks = _RAN_OUT * arm.exhausted + _MAY_NOT_WIN * is_barred
    return f"{marks} {dollars(arm.cost)}".lstrip()


def _winner_cell(point: Point) -> str:
    if point.winner is None:
        return _NO_WINNER
    # An arm that drops text to save under 2% heads the contenders, but is not among the cheapest.
    is_tie = len(point.verdict.cheapest) > 1 or point.verdict.contenders[0] != point.winner
    return point.winner + _TIE * is_tie


def _table_notes(sweep: Sweep, rows: list[list[str]]) -> Iterator[str]:
    cells = [cell for row in rows for cell in row]
    yield "Under each arm is its cost. The winner is the one that `outlast run` names."
    if any(cell.endswith(_TIE) for cell in cells):
        yield "tie: another arm costs about the same."
    if any(_RAN_OUT in cell for cell in cells):
        yield f"{_RAN_OUT} It ran out of context, so its cost is for only part of the work."
    if any(_MAY_NOT_WIN in cell for cell in cells):
        yield f"{_MAY_NOT_WIN} It would do better, but may not win, as it gives up too much text."
    if any(point.winner is None for point in sweep.points):
        yield f"{_NO_WINNER}: no arm may win there. The run of that point says why."
    if any(point.verdict.measure == "uncached_tokens" for point in sweep.points):
        yield "Where there are no prices, the arm with the fewest uncached tokens wins."
    for arm in filter(is_yardstick, sweep.arms):
        yield f"{arm}: a yardstick that sees the future, and cannot be shipped."


def _caveats(sweep: Sweep) -> list[str]:
    """Return each warning once, with the first point that has it unless all do."""
    points_by_warning: dict[str, list[Point]] = {}
    for point in sweep.points:
        for warning in point.caveats:
            points_by_warning.setdefault(warning, []).append(point)
    lines = []
    for warning, (first, *others) in points_by_warning.items():
        more = f" and {len(others)} more" if others else ""
        is_everywhere = len(others) + 1 == len(sweep.points)
        place = "" if is_everywhere else f"At {assignments(first.values)}{more}, "
        lines.append(place + warning)
    if len(lines) > _MAX_CAVEATS:
        lines[_MAX_CAVEATS:] = [f"{len(lines) - _MAX_CAVEATS} more warnings are in --format json."]
    providers = {point.provider for point in sweep.points}
    if compares_models(sweep) and len(providers) == 1:
        lines.append(f"Every model is played under the cache rule of {providers.pop()}.")
    return [*lines, *sweep.notes]


def _command(sweep: Sweep) -> Preformatted:
    """Return the command that plays one point in full: the one after the first crossover."""
    name = main_axis(sweep).name
    first = next((crossover for crossover in crossovers(sweep) if crossover.name == name), None)
    values = {name: first.between[1], **first.where} if first else sweep.points[0].values
    words = [word for key, value in values.items() for word in ("--set", f"{key}={value}")]
    command = f"{run_command(sweep.settings)} {shlex.join(words)}"
    return Preformatted(command, "To see one point in full:")
