"""Presents the comparison of --split as sentences, a table and records."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from datetime import datetime
from operator import itemgetter
from typing import Any

from outlast.billing.spend.split import MEASURES, MeasuredChange, SplitComparison, total_of
from outlast.io.write.document import BLANK, Column, Table, cells
from outlast.io.write.formatting import UNKNOWN, cents, dollars, listed, plural, whole

_ROWS: dict[str, tuple[str, Callable[[float], str]]] = {
    "cost_per_message": ("cost per user message", dollars),
    "cost_per_call": ("cost per call", dollars),
    "steps_per_message": ("steps per user message", "{:,.1f}".format),
    "prompt_tokens_per_call": ("prompt tokens per call", whole),
    "cached_share": ("cached share", "{:.1%}".format),
    "compactions_per_session": ("compactions per session", "{:,.2f}".format),
}


def split_answer(split: SplitComparison) -> list[str]:
    """Returns the opening lines, which say whether the cost changed at the date."""
    date, name = _format_time(split.time), split.deciding_measure
    cost = split.measures[name]
    if split.verdict == "cannot tell":
        return [f"These logs cannot tell what a change on {date} did to the cost.", *split.doubts]
    figures = (
        f"The {_ROWS[name][0]} went from {dollars(cost.before)} to {dollars(cost.after)}: "
        f"{_format_change(name, cost.change)} (95% interval {_format_interval(name, cost)})."
    )
    verdict = "More expensive" if split.verdict == "dearer" else split.verdict.capitalize()
    lines = [f"{verdict} since {date}. {figures}"]
    others = [
        f"{label} ({_format_change(key, split.measures[key].change)})"
        for key, (label, _) in _ROWS.items()
        if key != name and split.measures[key].clear
    ]
    if others:
        lines.append(f"What {'also ' * cost.clear}clearly changed: {listed(others, len(others))}.")
    if not cost.clear:
        lines.append("Any change within that interval is possible. More sessions will narrow it.")
    return lines


def split_table(split: SplitComparison) -> Table:
    """Returns each measure before and after the date, under the size of each side."""
    sides = split.before, split.after
    totals = [*map(total_of, sides)]
    sizes = {
        "sessions": [whole(len(side)) for side in sides],
        "user messages": [whole(sum(s.activity.user_messages for s in side)) for side in sides],
        "calls": [whole(total.calls) for total in totals],
        "cost": [cents(t.cost if t.unpriced_calls < t.calls else None) for t in totals],
    }
    rows = [[label, *figures, BLANK, BLANK] for label, figures in sizes.items()]
    for name, (label, format_value) in _ROWS.items():
        each = split.measures[name]
        values = [UNKNOWN if v is None else format_value(v) for v in (each.before, each.after)]
        rows.append(
            [label, *values, _format_change(name, each.change), _format_interval(name, each)]
        )
    names = ("", "before", "after", "change", "95% interval")
    columns: list[Column[list[str]]] = [(name, itemgetter(n)) for n, name in enumerate(names)]
    return Table(*cells(columns, rows), notes=[*split_notes(split)])


def split_notes(split: SplitComparison) -> Iterator[str]:
    """Yields the notes on how to read the comparison."""
    if any(each.low is not None for each in split.measures.values()):
        yield (
            "The intervals allow for the differences between sessions. If nothing changed, all of "
            "them include zero 19 times in 20. They do not show what caused a change."
        )
    if split.spanning:
        yield (
            f"{plural(split.spanning, 'session')} ran on past the date. A session counts whole, "
            "on the side where it began."
        )
    if split.undated:
        yield f"On neither side: {plural(split.undated, 'session')} with no time."


def split_records(split: SplitComparison) -> list[dict[str, Any]]:
    """Returns one flat record for each measure, for CSV."""
    return [
        {"measure": name, **asdict(each), "verdict": split.verdict}
        for name, each in split.measures.items()
    ]


def split_json(split: SplitComparison) -> dict[str, Any]:
    """Returns the keys that --split adds to the JSON output."""
    return {
        "before": asdict(total_of(split.before)),
        "after": asdict(total_of(split.after)),
        "split": {
            "time": datetime.fromtimestamp(split.time).astimezone().isoformat(timespec="seconds"),
            "verdict": split.verdict,
            "doubts": split.doubts,
            "sessions_before": len(split.before),
            "sessions_after": len(split.after),
            "sessions_spanning": split.spanning,
            "sessions_undated": split.undated,
            "measures": {name: asdict(each) for name, each in split.measures.items()},
        },
    }


def _format_time(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def _format_change(name: str, change: float | None, *, unit: bool = True) -> str:
    if change is None:
        return BLANK
    if MEASURES[name].is_relative:
        return f"{change:+z,.0%}"
    return (
        f"{100 * change:+z.1f}{' points' * unit}" if name == "cached_share" else f"{change:+z.2f}"
    )


def _format_interval(name: str, each: MeasuredChange) -> str:
    if each.low is None:
        return BLANK
    return " to ".join(_format_change(name, end, unit=False) for end in (each.low, each.high))
