"""Presents the cost of each tool, MCP server and file as a sentence, tables and records."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from outlast.billing.spend.bill import Bill
from outlast.billing.spend.contents import ItemName
from outlast.billing.spend.items import ItemCost
from outlast.io.write.document import BLANK, Column, Table, cells
from outlast.io.write.formatting import cents, percent, plural, whole

ITEM_KINDS = ("tool", "file")
_SECOND_NAME = {"tool": "server", "file": "project"}
_MOST_ROWS = 25
_NAME_WIDTH = 44
_CENT = 0.01
_ItemRow = tuple[ItemName, ItemCost]


def items_answer(bill: Bill, kind: str) -> list[str]:
    """Returns the lines that name the costliest tool or file, and the share that all explain."""
    what = "tool calls" if kind == "tool" else "reads and edits of files"
    if not bill.items:
        return [f"The logs show no {what}."]
    if not (explained := explained_share(bill)):
        return [f"The {what} have no listed price. Give --prices FILE."]
    (name, _), top = _by_cost(bill.items)[0]
    share = percent(top.cost / bill.total.cost)
    return [
        f"The most expensive {kind} is {name}, at {cents(top.cost)}, or {share} of the bill.",
        f"All {what} explain {cents(explained * bill.total.cost)}, or {percent(explained)}. "
        f"The rest is {'other tool calls, ' * (kind == 'file')}opening prompts (with the tools' "
        "definitions), messages, reasoning and summaries"
        f"{', and calls with no listed price' * bool(bill.by_charge.unsplit)}.",
    ]


def explained_share(bill: Bill) -> float | None:
    """Returns the share of the bill that its tools or files account for."""
    cost = sum(item.cost for item in bill.items.values())
    return cost / bill.total.cost if bill.total.cost else None


def item_tables(bill: Bill, kind: str) -> Iterator[Table]:
    """Yields the table of tools or files, and that of MCP servers if any was used."""
    if not bill.items:
        return
    notes = [
        "writing: the model's output of the arguments. sending: the first prompt with the call "
        "and its result. carrying: every later prompt, until a compaction.",
        "These are estimates, as a log gives the size of each prompt but not of its parts.",
    ]
    yield _table(bill, kind, _by_cost(bill.items), notes)
    if kind == "tool" and (servers := _servers(bill)):
        yield _table(bill, "MCP server", servers, [])


def item_records(bill: Bill, kind: str) -> list[dict[str, Any]]:
    """Returns one flat record for each tool or file, the most expensive first."""
    return [
        {kind: name, _SECOND_NAME[kind]: second or None, **_figures(bill, item)}
        for (name, second), item in _by_cost(bill.items)
    ]


def items_json(bill: Bill, kind: str) -> dict[str, Any]:
    """Returns the keys that `--by tool` or `--by file` adds to the JSON output."""
    data: dict[str, Any] = {f"{kind}s": item_records(bill, kind)}
    if kind == "tool":
        data["servers"] = [
            {"server": name, **_figures(bill, item)} for (name, _), item in _servers(bill)
        ]
    return data | {"explained_share": explained_share(bill)}


def _figures(bill: Bill, item: ItemCost) -> dict[str, Any]:
    return asdict(item) | {
        "tokens": round(item.tokens),
        "input_cost": item.sending_cost + item.carrying_cost,
        "cost": item.cost,
        "share": item.cost / bill.total.cost if bill.total.cost else None,
    }


def _servers(bill: Bill) -> list[_ItemRow]:
    servers: defaultdict[ItemName, ItemCost] = defaultdict(ItemCost)
    for (_, server), item in bill.items.items():
        if server:
            servers[server, ""].add(item)
    return _by_cost(servers)


def _by_cost(items: dict[ItemName, ItemCost]) -> list[_ItemRow]:
    return sorted(items.items(), key=lambda row: (-row[1].cost, -row[1].tokens, row[0]))


def _table(bill: Bill, kind: str, rows: list[_ItemRow], notes: list[str]) -> Table:
    caption = ""
    if len(rows) > _MOST_ROWS:
        others = ItemCost()
        for _, item in rows[_MOST_ROWS - 1 :]:
            others.add(item)
        name = plural(len(rows) - _MOST_ROWS + 1, "other")
        rows = [*rows[: _MOST_ROWS - 1], ((name, ""), others)]
        caption = f"The most expensive {kind}s (--format csv lists all):"
    labels: list[Column[_ItemRow]] = [(kind, lambda row: _shorten(row[0][0]))]
    if kind == "file" and len(bill.groups["project"]) > 1 and any(p for (_, p), _ in rows):
        labels.append(("project", lambda row: row[0][1] or BLANK))

    def money(cost: float) -> str:
        if 0 < cost < _CENT and bill.total.cost >= 1:
            return "<$0.01"
        return cents(cost) if cost else BLANK

    figures: list[Column[_ItemRow]] = [
        ("calls", lambda row: whole(row[1].calls)),
        ("tokens", lambda row: whole(row[1].tokens)),
        ("writing", lambda row: money(row[1].output_cost)),
        ("sending", lambda row: money(row[1].sending_cost)),
        ("carrying", lambda row: money(row[1].carrying_cost)),
        ("cost", lambda row: money(row[1].cost)),
        ("share", lambda row: percent(row[1].cost / bill.total.cost) if row[1].cost else BLANK),
    ]
    return Table(*cells(labels + figures, rows), len(labels), caption, notes)


def _shorten(name: str) -> str:
    """Keeps the end of a long name, which says the most about a path."""
    return name if len(name) <= _NAME_WIDTH else f"…{name[1 - _NAME_WIDTH :]}"
