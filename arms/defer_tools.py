import json
from typing import ClassVar

from pydantic import NonNegativeInt

from outlast import Arm, Context, Env, Tool

TOOL_SEARCH = Tool(
    "tool_search",
    "Find more tools by name or purpose. The result defines them, and they can then be called.",
    {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
)


class DeferTools(Arm):
    """Sends a search tool in place of the tool definitions. Each is fetched when it is first used.

    Cache: only appends, since a definition arrives as a result, as with Anthropic's tool search.
    """

    larger_than: NonNegativeInt = 0
    """Only definitions of more tokens than this are deferred."""

    search: ClassVar = {"larger_than": [0, 200]}

    def __call__(self, context: Context, env: Env) -> Context:
        loaded = [
            tool
            for tool in context.tools
            if tool.name == TOOL_SEARCH.name or _size(tool, env) <= self.larger_than
        ]
        if len(loaded) == len(context.tools):
            return context
        can_search = any(tool.name == TOOL_SEARCH.name for tool in loaded)
        return context.with_tools(loaded if can_search else [*loaded, TOOL_SEARCH])


def _size(tool: Tool, env: Env) -> int:
    return env.tokens(f"{tool.name} {tool.description} {json.dumps({**tool.parameters})}")
