"""A bill in words and tables."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, NamedTuple

from outlast.billing.spend.bill import Bill, Session, UsageTally
from outlast.io.write.charts import bar_chart, daily_chart
from outlast.io.write.document import BLANK, Block, Column, Lines, Preformatted, Table, cells
from outlast.io.write.figures import UNKNOWN, cents, listed, percent, plural, whole
from outlast.io.write.page import html_blocks, html_figure, html_page, html_section
from outlast.io.write.result import CommandResult
from outlast.io.write.text import csv_of
from outlast.logs.sessions.period import local_day

LABELS = {
    "rewritten_after_expiry": "written again after expiry",
    "rewritten_otherwise": "written again otherwise",
    "unsplit": "as the log records it",
    "arguments": "tool arguments",
    "not_logged": "text not in the log",
}
_DEAREST_SESSIONS = 5
_MOST_NAMED = 3
_WORTH_EXPLAINING = 0.05
_MEANINGS = {
    "written again": "sent before, but no longer cached: after a pause, or as the prompt changed",
    "opening prompt": "the system prompt, the tools and all else in a conversation's first call",
}
Row = tuple[str, UsageTally]


class SpendOptions(NamedTuple):
    """What chose the logs and their prices, as it is typed."""

    paths: Sequence[str]
    flags: Sequence[str]


def headline(bill: Bill) -> list[str]:
    total, days = bill.total, sorted(set(bill.groups["day"]) - {local_day(None)})
    if not total.calls:
        return ["No call was made in this period. Widen --since or --until."]
    span = f", {days[0]}" + f" to {days[-1]}" * (len(days) > 1) if days else ""
    priced = total.calls - total.unpriced_calls
    calls = (
        plural(total.calls, "call")
        if priced in (0, total.calls)
        else f"{priced:,} of {total.calls:,} calls"
    )
    return [
        f"{_cost(total)} for {calls} in {plural(len(bill.sessions), 'session')}{span}.",
        f"{whole(total.prompt_tokens)} prompt tokens, {_cached(total)} of them cached, and "
        f"{whole(total.output_tokens)} of output.",
    ]


def tables(bill: Bill, by: str | None) -> Iterator[Table]:
    if bill.total.cost:
        yield _split(bill)
    if bill.total.calls:
        yield (
            _session_table(bill, every=by is not None)
            if by in (None, "session")
            else _group_table(bill, by or "")
        )


def caveats(bill: Bill) -> Iterator[str]:
    total, models = bill.total, bill.groups["model"]
    if total.input_cost:
        yield "Dollars are today's off-peak list prices, whatever the date, on a subscription too."
    if unpriced := {name: t.unpriced_calls for name, t in models.items() if t.unpriced_calls}:
        yield f"No price, so left out of the dollars: {_counts(unpriced)}. Give --prices FILE."
    if bill.recorded:
        yield (
            f"No listed price, so at the log's own cost: {_counts(bill.recorded)}. "
            "To split that, give --prices FILE."
        )
    if guessed := total.estimated_output_calls:
        yield f"Output is estimated from the text in {plural(guessed, 'call')} with no true count."
    for tier, more in (+bill.surcharge).items():
        yield (
            f"Some sessions asked for the {tier} tier, and their logs do not say what was served. "
            f"If they got it, add {cents(more / 1e6)}."
        )
    left_out = [
        f"{plural(number, noun)} {why}"
        for number, noun, why in (
            (bill.copies, "call", "that another log holds too"),
            (bill.without_usage, "call", "with no usage"),
            (bill.undated, "call", "with no time"),
            (
                bill.unlogged_tokens,
                "prompt token",
                "in calls that the agent counts but does not log",
            ),
        )
        if number
    ]
    if left_out:
        yield f"Not counted: {'; '.join(left_out)}."
    yield from (f"Skipped {each.path}: {each.reason}" for each in bill.skipped[:_MOST_NAMED])
    if rest := bill.skipped[_MOST_NAMED:]:
        yield f"Skipped {plural(len(rest), 'more file')}, which --format json names."


def next_steps(bill: Bill, asked: SpendOptions) -> Iterator[Block]:
    if not bill.total.cost:
        return
    command = shlex.join(["outlast", "advise", *asked.paths, *asked.flags])
    yield Preformatted(command, "To see which of your agent's settings would cost less:")
    again = bill.by_charge.rewritten_after_expiry + bill.by_charge.rewritten_otherwise
    if again >= _WORTH_EXPLAINING * bill.total.cost and len(asked.paths) <= 1:
        command = shlex.join(["outlast", "explain", *asked.paths])
        yield Preformatted(command, "To see which calls lost the cache, and why:")


def label(key: str) -> str:
    return LABELS.get(key, key.replace("_", " "))


def _split(bill: Bill) -> Table:
    """The two splits side by side, so that they fit one screen."""
    total = bill.total
    charges = [
        (k, v)
        for k, v in bill.by_charge._asdict().items()
        if v or (k != "unsplit" and total.input_cost)
    ]
    contents = sorted(((k, v) for k, v in bill.by_content.items() if v), key=lambda part: -part[1])
    sides = [
        [[label(key), cents(cost), percent(cost / whole_)] for key, cost in parts]
        for parts, whole_ in ((charges, total.cost), (contents, total.input_cost))
        if parts
    ]
    height = max(map(len, sides))
    padded = [side + [["", "", ""]] * (height - len(side)) for side in sides]
    headers = ["by charge", "cost", "share", "input by content (estimate)", "cost", "share"]
    rows = [[cell for side in row for cell in side] for row in zip(*padded, strict=True)]
    notes = [
        f"{term}: {meaning}."
        for term, meaning in _MEANINGS.items()
        if any(cell.startswith(term) for row in rows for cell in row)
    ]
    if contents:
        notes.append("Content costs its first sending, and its carrying through every later call.")
    return Table(headers[: len(rows[0])], rows, notes=notes, more_labels=[3])


def _session_table(bill: Bill, *, every: bool) -> Table:
    sessions = dearest_sessions(bill)
    shown = sessions if every else sessions[:_DEAREST_SESSIONS]
    columns: list[Column[Session]] = [
        ("project", lambda each: each.project[:30]),
        ("started", lambda each: _minute(each.started)),
        ("agent", lambda each: each.agent),
        ("model", lambda each: each.model),
        ("session", lambda each: each.session[:13]),
    ]
    headers, rows = cells(columns, shown)
    figures, numbers = _figures(bill, [each.tally for each in shown])
    some = (
        f"The {len(shown)} dearest sessions (--by session lists all):"
        if len(shown) < len(sessions)
        else ""
    )
    return Table(
        headers + figures, [a + b for a, b in zip(rows, numbers, strict=True)], len(headers), some
    )


def _group_table(bill: Bill, by: str) -> Table:
    names, tallies = zip(*grouped(bill, by), strict=True)
    headers, rows = _figures(bill, tallies)
    return Table([by, *headers], [[name, *row] for name, row in zip(names, rows, strict=True)])


def _figures(bill: Bill, tallies: Sequence[UsageTally]) -> tuple[list[str], list[list[str]]]:
    columns: list[Column[UsageTally]] = [
        ("calls", lambda each: whole(each.calls)),
        ("unpriced", lambda each: whole(each.unpriced_calls) if each.unpriced_calls else BLANK),
        ("cached", _cached),
        ("cost", _cost),
        ("share", lambda each: percent(each.cost / bill.total.cost) if each.cost else BLANK),
    ]
    return cells(columns, tallies)


def dearest_sessions(bill: Bill) -> list[Session]:
    return sorted(
        bill.sessions.values(), key=lambda each: (-each.tally.cost, -each.tally.prompt_tokens)
    )


def grouped(bill: Bill, by: str) -> list[Row]:
    """Days in order, and the rest by cost."""
    rows = sorted(bill.groups[by].items(), key=lambda row: row[0])
    return rows if by == "day" else sorted(rows, key=lambda row: -row[1].cost)


def _cost(tally: UsageTally) -> str:
    return UNKNOWN if tally.unpriced_calls == tally.calls else cents(tally.cost)


def _cached(tally: UsageTally) -> str:
    return percent(tally.cached_tokens / tally.prompt_tokens if tally.prompt_tokens else None)


def _counts(calls: Mapping[str, int]) -> str:
    return listed([f"{name} ({plural(number, 'call')})" for name, number in calls.items()], 8)


def _minute(moment: float | None) -> str:
    return BLANK if moment is None else f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M}"


def as_html(bill: Bill, by: str, asked: SpendOptions) -> str:
    costs = {
        by: {name: tally.cost for name, tally in bill.groups[by].items()}
        for by in ("model", "project", "day")
    }
    bars = {
        "By charge": {label(key): cost for key, cost in bill.by_charge._asdict().items()},
        "Input by content (estimate)": {label(key): cost for key, cost in bill.by_content.items()},
        "By model": costs["model"],
        "By project": costs["project"],
    }
    charts = {caption: bar_chart(parts) for caption, parts in bars.items() if any(parts.values())}
    figures = [*map(html_figure, charts)]
    costs["day"].pop(local_day(None), None)
    if charts and len(costs["day"]) > 1:
        charts["By day"] = daily_chart(costs["day"])
        figures.append(html_figure("By day", wide=True))
    body = [
        html_section("verdict", headline(bill)),
        html_section("caveats", caveats(bill)),
        f'<h2>Where it went</h2><div class="figures">{"".join(figures)}</div><h2>In figures</h2>',
        *html_blocks(tables(bill, by)),
        *html_blocks(next_steps(bill, asked)),
    ]
    return html_page("spending", body, list(charts.values()))


FORMAT = 1


def bill_result(bill: Bill, by: str | None, asked: SpendOptions) -> CommandResult:
    """Without `by`, the rows are the few dearest sessions."""

    def blocks() -> list[Block]:
        return [
            Lines(headline(bill)),
            *tables(bill, by),
            Lines([*caveats(bill)]),
            *next_steps(bill, asked),
        ]

    def html() -> str:

        return as_html(bill, by or "session", asked)

    own = {"csv": lambda: csv_of(_rows(bill, by or "session")), "html": html}
    return CommandResult(lambda: _data(bill, by), blocks, own, headline(bill)[0])


def _rows(bill: Bill, by: str) -> list[dict[str, Any]]:
    if by != "session":
        return [{by: name, **asdict(tally)} for name, tally in grouped(bill, by)]
    rows = []
    for each in dearest_sessions(bill):
        row = asdict(each)
        started = each.started and datetime.fromtimestamp(each.started, UTC).isoformat(
            timespec="seconds"
        )
        tally = row.pop("tally")
        rows.append(row | tally | {"started": started})
    return rows


def _data(bill: Bill, by: str | None) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "total": asdict(bill.total),
        "by_charge": bill.by_charge._asdict(),
        "by_content": bill.by_content,
        **{f"{kind}s": _rows(bill, kind) for kind in ("session", "model", by or "session")},
        "skipped": [asdict(each) for each in bill.skipped],
        "notes": [*caveats(bill)],
    }
