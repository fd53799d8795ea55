"""Defines the built-in tools of a scenario, and finds the tools that its steps call."""

from collections.abc import Iterator

from outlast.bench.context.context import Tool
from outlast.bench.scenario.schema import Action, Step, Turn

READ = "read_file"
EDIT = "edit_file"
RUN = "run_command"
DELEGATE = "delegate"


def _built_in_tool(name: str, description: str, *parameters: str) -> Tool:
    properties = {parameter: {"type": "string"} for parameter in parameters}
    return Tool(name, description, {"type": "object", "properties": properties})


BUILT_IN_TOOLS = {
    READ: _built_in_tool(READ, "Read a file.", "path", "lines"),
    EDIT: _built_in_tool(EDIT, "Change a file.", "path", "change"),
    RUN: _built_in_tool(RUN, "Run a shell command.", "command"),
    DELEGATE: _built_in_tool(DELEGATE, "Give a task to a sub-agent.", "agent", "task"),
}


def tools_used(turns: tuple[Turn, ...]) -> list[str]:
    """Return the names of the tools that the steps call, except those that an event adds later."""
    used: dict[str, None] = {}
    added: set[str] = set()
    for entry in _entries_sharing_tools(turns):
        added |= {tool.name for tool in entry.add_tools}
        if isinstance(entry, Step) and entry.makes_call:
            used |= dict.fromkeys([DELEGATE] if entry.agent else map(tool_name, entry.actions))
    return [name for name in used if name not in added]


def _entries_sharing_tools(entries: tuple[Turn, ...] | tuple[Step, ...]) -> Iterator[Turn | Step]:
    """Yield the turns and steps, except those of sub-agents that have tools of their own."""
    for entry in entries:
        yield entry
        if isinstance(entry, Turn):
            yield from _entries_sharing_tools(entry.turns or entry.steps)
        elif entry.agent and entry.agent.tools is None:
            yield from _entries_sharing_tools(entry.agent.turns or entry.agent.steps)


def tool_name(action: Action) -> str:
    """Return the name of the tool that carries out the action."""
    if action.tool:
        return action.tool
    if action.read:
        return READ
    return EDIT if action.edit else RUN
