"""Puts each tool call down to its tool or to its files, and totals what those cost."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

from outlast.billing.spend.contents import Itemiser, ItemName, ItemUse
from outlast.logs.sessions.charges import CHARACTERS_A_TOKEN, Charge, argument_size
from outlast.logs.sessions.file_access import detect_file_access, is_edit_tool
from outlast.logs.sessions.tool_names import tool_of
from outlast.logs.sessions.transcript import Log, ToolUse

ItemKind = Literal["tool", "file"]


@dataclass(slots=True)
class ItemCost:
    """What one tool, MCP server or file cost. The field names are keys in the JSON and CSV."""

    calls: int = 0
    """The number of tool calls."""
    tokens: float = 0
    """The tokens that their arguments and results added to prompts."""
    output_cost: float = 0
    """The cost of the model's writing the arguments."""
    sending_cost: float = 0
    """The cost of the first prompt that held each call and its result."""
    carrying_cost: float = 0
    """The cost of the later prompts that held them, cached or not."""

    @property
    def cost(self) -> float:
        return self.output_cost + self.sending_cost + self.carrying_cost

    def add(self, other: "ItemCost") -> None:
        """Adds another item's figures to these."""
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


def itemiser(log: Log, kind: ItemKind) -> Itemiser:
    """Returns a function that gives the tool, or the files, of each tool call in the log."""
    if kind == "tool":
        return cache(partial(_tool_use, log.format))
    detect_file_access(log)
    return cache(partial(_file_uses, log.project))


def argument_costs(charge: Charge, itemise: Itemiser) -> list[tuple[ItemName, float]]:
    """Returns the item of each tool call in a reply, with the cost of writing its arguments."""
    call = charge.call
    if not call.calls:
        return []
    arguments = argument_size(call.calls)
    visible = arguments + len(call.text) / CHARACTERS_A_TOKEN
    output = charge.output_tokens
    # Reasoning is output too. Where the log does not size it, it is all that cannot be seen.
    if reasoning := call.usage.reasoning_tokens:
        visible_output: float = max(0, output - reasoning)
    else:
        visible_output = min(output, visible) if call.thought else output
    dollars = charge.dollars.output if charge.dollars else 0
    rate = dollars * visible_output / (output or 1) / visible
    return [(item.name, item.arguments * rate) for use in call.calls for item in itemise(use)]


def _tool_use(log_format: str, use: ToolUse) -> list[ItemUse]:
    name, server = tool_of(use, log_format)
    return [ItemUse((name, server), argument_size([use]), len(use.output) / CHARACTERS_A_TOKEN)]


def _file_uses(project: str, use: ToolUse) -> list[ItemUse]:
    """Returns a call's files, which share it equally. A file outside the project has no project."""
    paths = [use.access.read] if use.access.read else use.access.edits
    # A script that changes a file may print anything, such as the results of tests.
    is_about_file = use.access.read or is_edit_tool(use)
    result = len(use.output) / CHARACTERS_A_TOKEN if is_about_file else 0
    uses = []
    for path in paths:
        is_outside = path.startswith(("/", "~")) or path[1:3] == ":/"
        name = (path, "" if is_outside else project)
        uses.append(ItemUse(name, argument_size([use]) / len(paths), result / len(paths)))
    return uses
