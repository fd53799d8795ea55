"""Puts the parts of `spend`'s report together as text, JSON, CSV or an HTML page."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from outlast.billing.spend import display, items_display, split_display
from outlast.billing.spend.bill import Bill
from outlast.billing.spend.caveats import caveats
from outlast.billing.spend.items_display import ITEM_KINDS
from outlast.billing.spend.split import SplitComparison, compare_sides
from outlast.io.write.charts import bar_chart, daily_chart
from outlast.io.write.document import Block, Lines, Preformatted, Table
from outlast.io.write.result import CommandResult
from outlast.io.write.text import csv_of
from outlast.logs.sessions.period import local_day

FORMAT = 1
"""The version of the JSON output."""
# `outlast explain` is suggested once rewritten tokens make up this share of the cost.
_WORTH_EXPLAINING = 0.05


def bill_result(
    bill: Bill, by: str | None, paths: Sequence[str], flags: Sequence[str]
) -> CommandResult:
    """Returns the bill in every output format, with one row for each session, tool or other `by`.

    `paths` and `flags` are as the user typed them, to repeat in the commands that are suggested.
    """
    split = None if bill.split is None else compare_sides(bill, bill.split)
    report = _SpendReport(bill, by, split, paths, flags)
    formats = {"csv": report.csv, "html": report.html}
    # The names of files and tools come from the text of the logs.
    is_private = by in ITEM_KINDS
    return CommandResult(
        report.data, report.blocks, formats, report.answer()[0], private=is_private
    )


@dataclass
class _SpendReport:
    bill: Bill
    by: str | None
    split: SplitComparison | None
    paths: Sequence[str]
    flags: Sequence[str]

    @property
    def item_kind(self) -> str | None:
        return self.by if self.by in ITEM_KINDS else None

    def answer(self) -> list[str]:
        """Returns the opening lines, which first answer what the flags ask."""
        totals = display.headline(self.bill)
        if not self.bill.total.calls:
            return totals
        lines = split_display.split_answer(self.split) if self.split else []
        if self.item_kind:
            lines += items_display.items_answer(self.bill, self.item_kind)
        return [*lines, f"In all: {totals[0]}"] if lines else totals

    def asked_tables(self) -> Iterator[Table]:
        """Yields the tables that --split, `--by tool` and `--by file` ask for."""
        if self.split and self.bill.total.calls:
            yield split_display.split_table(self.split)
        if self.item_kind:
            yield from items_display.item_tables(self.bill, self.item_kind)

    def blocks(self) -> Iterator[Block]:
        yield Lines(self.answer())
        yield from self.asked_tables()
        if not (self.item_kind or (self.split and self.by is None)):
            yield from display.tables(self.bill, self.by)
        yield Lines([*caveats(self.bill)])
        yield from self.next_steps()

    def next_steps(self) -> Iterator[Block]:
        """Yields the commands that are worth running next on the same logs."""
        bill, charges = self.bill, self.bill.by_charge
        if not bill.total.cost:
            return
        command = shlex.join(["outlast", "advise", *self.paths, *self.flags])
        yield Preformatted(command, "To see which of your agent's settings would cost less:")
        rewritten = charges.rewritten_after_expiry + charges.rewritten_otherwise
        if rewritten >= _WORTH_EXPLAINING * bill.total.cost and len(self.paths) <= 1:
            command = shlex.join(["outlast", "explain", *self.paths])
            yield Preformatted(command, "To see which calls lost the cache, and why:")

    def csv(self) -> str:
        if self.item_kind:
            return csv_of(items_display.item_records(self.bill, self.item_kind))
        if self.split and self.by is None:
            return csv_of(split_display.split_records(self.split))
        return csv_of(display.records(self.bill, self.by or "session"))

    def data(self) -> dict[str, Any]:
        bill = self.bill
        split_notes = (
            [*self.split.doubts, *split_display.split_notes(self.split)] if self.split else []
        )
        groupings = ["session", "model", *([self.by] if self.by and not self.item_kind else [])]
        return {
            "format": FORMAT,
            "total": asdict(bill.total),
            **(split_display.split_json(self.split) if self.split else {}),
            "by_charge": bill.charges(),
            "by_content": bill.by_content,
            "premiums": dict(bill.premiums),
            **{f"{kind}s": display.records(bill, kind) for kind in groupings},
            **(items_display.items_json(bill, self.item_kind) if self.item_kind else {}),
            "skipped": [asdict(each) for each in bill.skipped],
            "notes": [*split_notes, *caveats(bill)],
        }

    def html(self) -> str:
        """Returns a page that opens with the answer and what to do next. Caveats follow."""
        from outlast.io.write.page import html_blocks, html_figure, html_page, html_section

        bill, label = self.bill, display.label
        costs = {
            grouping: {name: tally.cost for name, tally in bill.groups[grouping].items()}
            for grouping in ("model", "project", "day")
        }
        bars = {
            "By charge": {label(key): cost for key, cost in bill.charges().items()},
            "Input by content (estimate)": {label(k): cost for k, cost in bill.by_content.items()},
            "By model": costs["model"],
            "By project": costs["project"],
        }
        charts = {title: bar_chart(parts) for title, parts in bars.items() if any(parts.values())}
        figures = [*map(html_figure, charts)]
        costs["day"].pop(local_day(None), None)
        if charts and len(costs["day"]) > 1:
            charts["By day"] = daily_chart(costs["day"])
            figures.append(html_figure("By day", wide=True))
        grouping = "session" if self.item_kind else self.by or "session"
        is_plain = not (self.split or self.item_kind)
        body = [
            html_section("verdict", [*self.answer(), *display.largest_parts(bill) * is_plain]),
            *html_blocks(self.next_steps()),
            *html_blocks(self.asked_tables()),
            html_section("caveats", caveats(bill)),
            f'<h2>Where it went</h2><div class="figures">{"".join(figures)}</div>',
            "<h2>In figures</h2>",
            *html_blocks(display.tables(bill, grouping)),
        ]
        return html_page("spending", body, list(charts.values()))
