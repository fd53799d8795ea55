"""A bill in each format."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from outlast.display.document import Block, Lines
from outlast.display.result import CommandResult
from outlast.display.text import csv_of
from outlast.spending.bill import Bill
from outlast.spending.display import (
    SpendOptions,
    caveats,
    dearest_sessions,
    grouped,
    headline,
    next_steps,
    tables,
)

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
        from outlast.spending.page import as_html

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
