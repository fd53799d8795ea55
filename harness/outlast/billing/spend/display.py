"""Presents a bill's totals and groups as sentences, tables and records."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import chain, zip_longest
from typing import Any

from outlast.billing.spend.bill import Bill, Session, UsageTally
from outlast.io.write.document import BLANK, Column, Table, cells
from outlast.io.write.formatting import UNKNOWN, cents, percent, plural, whole
from outlast.logs.sessions.period import local_day

LABELS = {
    "rewritten_after_expiry": "written again after expiry",
    "rewritten_otherwise": "written again otherwise",
    "unsplit": "as the log records it",
    "estimated_compactions": "compactions (estimate)",
    "command_output": "tool output",
    "arguments": "tool arguments",
    "not_logged": "text not in the log",
}
_SESSIONS_SHOWN = 5
_PROJECT_WIDTH = 30
_SESSION_ID_WIDTH = 13
_MEANINGS = {
    "written again": "sent before, but no longer cached because of a pause or a changed prompt",
    "opening prompt": "the system prompt, the tools and all else in a conversation's first call",
}
Row = tuple[str, UsageTally]


def headline(bill: Bill) -> list[str]:
    """Returns the opening lines, which give the total cost and tokens."""
    total = bill.total
    if not total.calls:
        return ["No call was made in this period. Widen --since or --until."]
    days = sorted(set(bill.groups["day"]) - {local_day(None)})
    span = f", {days[0]}" if days else ""
    if len(days) > 1:
        span += f" to {days[-1]}"
    priced = total.calls - total.unpriced_calls
    calls = (
        plural(total.calls, "call")
        if priced in (0, total.calls)
        else f"{priced:,} of {total.calls:,} calls"
    )
    cached = _format_cached_share(total)
    return [
        f"{_format_cost(total)} for {calls} in {plural(len(bill.sessions), 'session')}{span}.",
        f"{whole(total.prompt_tokens)} prompt tokens, {cached} of them cached, and "
        f"{whole(total.output_tokens)} of output.",
    ]


def tables(bill: Bill, by: str | None) -> Iterator[Table]:
    """Yields the breakdown of the cost, and then the table of sessions or other groups."""
    if bill.total.cost:
        yield _breakdown_table(bill)
    if not bill.total.calls:
        return
    if by is None or by == "session":
        yield _session_table(bill, show_all=by is not None)
    else:
        yield _group_table(bill, by)


def largest_parts(bill: Bill) -> list[str]:
    """Returns a sentence that names the largest charge and the costliest kind of content."""
    if not bill.total.input_cost:
        return []
    charge, charged = max(bill.charges().items(), key=lambda part: part[1])
    content, cost = max(bill.by_content.items(), key=lambda part: part[1])
    return [
        f"The largest charge: {label(charge)}, {percent(charged / bill.total.cost)} of the bill. "
        f"The costliest content: {label(content)}, "
        f"{percent(cost / bill.total.input_cost)} of input."
    ]


def label(key: str) -> str:
    """Returns the words that stand for a kind of charge or content in tables and charts."""
    return LABELS.get(key, key.replace("_", " "))


def _breakdown_table(bill: Bill) -> Table:
    """Returns the costs by charge and by content side by side, so that they fit one screen."""
    total = bill.total
    charges = [
        (key, cost)
        for key, cost in bill.charges().items()
        if cost or (key != "unsplit" and total.input_cost)
    ]
    contents = [(key, cost) for key, cost in bill.by_content.items() if cost]
    contents.sort(key=lambda part: -part[1])
    sides = [
        [[label(key), cents(cost), percent(cost / side_total)] for key, cost in parts]
        for parts, side_total in ((charges, total.cost), (contents, total.input_cost))
        if parts
    ]
    headers = ["by charge", "cost", "share", "input by content (estimate)", "cost", "share"]
    rows = [list(chain(*halves)) for halves in zip_longest(*sides, fillvalue=["", "", ""])]
    notes = [
        f"{term}: {meaning}."
        for term, meaning in _MEANINGS.items()
        if any(cell.startswith(term) for row in rows for cell in row)
    ]
    if contents:
        notes.append("The cost of content covers every call that sends it, not only the first.")
    return Table(headers[: len(rows[0])], rows, notes=notes, more_labels=[3])


def _session_table(bill: Bill, *, show_all: bool) -> Table:
    sessions = sessions_by_cost(bill)
    shown = sessions if show_all else sessions[:_SESSIONS_SHOWN]
    columns: list[Column[Session]] = [
        ("project", lambda each: each.project[:_PROJECT_WIDTH]),
        ("started", lambda each: _format_minute(each.started)),
        ("agent", lambda each: each.agent),
        ("model", lambda each: each.model),
        ("session", lambda each: each.session[:_SESSION_ID_WIDTH]),
    ]
    label_headers, labels = cells(columns, shown)
    figure_headers, figures = _tally_cells(bill, [session.tally for session in shown])
    rows = [left + right for left, right in zip(labels, figures, strict=True)]
    caption = ""
    if len(shown) < len(sessions):
        caption = f"The {len(shown)} most expensive sessions (--by session lists all):"
    return Table(label_headers + figure_headers, rows, len(label_headers), caption)


def _group_table(bill: Bill, by: str) -> Table:
    names, tallies = zip(*grouped(bill, by), strict=True)
    headers, rows = _tally_cells(bill, tallies)
    return Table([by, *headers], [[name, *row] for name, row in zip(names, rows, strict=True)])


def _tally_cells(bill: Bill, tallies: Sequence[UsageTally]) -> tuple[list[str], list[list[str]]]:
    """Returns the headers and the rows of the figures that every table of groups has."""
    columns: list[Column[UsageTally]] = [
        ("calls", lambda each: whole(each.calls)),
        ("unpriced", lambda each: whole(each.unpriced_calls) if each.unpriced_calls else BLANK),
        ("cached", _format_cached_share),
        ("cost", _format_cost),
        ("share", lambda each: percent(each.cost / bill.total.cost) if each.cost else BLANK),
    ]
    return cells(columns, tallies)


def sessions_by_cost(bill: Bill) -> list[Session]:
    """Returns all sessions, the most expensive first."""
    return sorted(
        bill.sessions.values(), key=lambda each: (-each.tally.cost, -each.tally.prompt_tokens)
    )


def grouped(bill: Bill, by: str) -> list[Row]:
    """Returns each group's name and totals. Days are in order, and other groups by falling cost."""
    rows = sorted(bill.groups[by].items(), key=lambda row: row[0])
    return rows if by == "day" else sorted(rows, key=lambda row: -row[1].cost)


def _format_cost(tally: UsageTally) -> str:
    return UNKNOWN if tally.unpriced_calls == tally.calls and not tally.cost else cents(tally.cost)


def _format_cached_share(tally: UsageTally) -> str:
    return percent(tally.cached_tokens / tally.prompt_tokens if tally.prompt_tokens else None)


def _format_minute(moment: float | None) -> str:
    return BLANK if moment is None else f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M}"


def records(bill: Bill, by: str) -> list[dict[str, Any]]:
    """Returns one flat record for each session or other group, for JSON and CSV."""
    if by != "session":
        return [{by: name, **asdict(tally)} for name, tally in grouped(bill, by)]
    rows = []
    for session in sessions_by_cost(bill):
        row = asdict(session)
        row.update(row.pop("tally"))
        if session.started:
            started = datetime.fromtimestamp(session.started, UTC)
            row["started"] = started.isoformat(timespec="seconds")
        rows.append(row)
    return rows
