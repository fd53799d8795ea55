"""Finds the tools that a step calls and its prompt does not define, and the searches for them.

An arm may load tools on demand. If it leaves the agent a tool with which to find the others, a
hidden definition is like a dropped file: nothing is lost, but fetching it takes a charged call.
"""

import re
from collections.abc import Sequence

from outlast.bench.audit.audit import Audit
from outlast.bench.context.context import Context, Tool
from outlast.bench.context.items import Command
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.prompt.messages import compact_json

_ABOUT_TOOLS = re.compile(r"tool|function|capabilit|schema|definition", re.IGNORECASE)
_ABOUT_FINDING = re.compile(
    r"search|find|load|look.?up|discover|list|describe|fetch|get|enable|activate|select",
    re.IGNORECASE,
)


class ScriptedTools:
    """The tools that the script has given one conversation, against which prompts are judged."""

    def __init__(self) -> None:
        self._tools: tuple[Tool, ...] = ()

    def expect(self, tools: Sequence[Tool]) -> None:
        self._tools += tuple(tools)

    def any_dropped(self, prompt: Context) -> bool:
        """Return whether a definition is shortened, or is gone with no way to find it."""
        return prompt.tools != self._tools and not all(
            _defines(prompt, tool) or (_hides(prompt, tool) and self._finder(tool, prompt))
            for tool in self._tools
        )

    def any_lost(self, step: ScriptStep, prompt: Context, audit: Audit) -> bool:
        """Return whether the step calls a tool that the prompt neither offers nor has fetched."""
        return prompt.tools != self._tools and any(
            all(sent.name != tool.name for sent in prompt.tools)
            for tool in self._missing(step, prompt, audit)
        )

    def searches(self, step: ScriptStep, prompt: Context, audit: Audit) -> list[Command]:
        """Return a call, with its result, for each tool that the step lacks and can find."""
        if prompt.tools == self._tools:
            return []
        return [
            Command(
                _definition(tool),
                id="",
                name=finder.name,
                arguments=compact_json({"query": tool.name}),
                label=finder.name,
                batch="",
            )
            for tool in self._missing(step, prompt, audit)
            if (finder := self._finder(tool, prompt))
        ]

    def _missing(self, step: ScriptStep, prompt: Context, audit: Audit) -> list[Tool]:
        """Return the tools that the step calls, whose definitions are nowhere in the prompt."""
        called = {name for _, name, _ in step.output.calls}
        return [
            tool
            for tool in self._tools
            if tool.name in called and _hides(prompt, tool)
            if not audit.has_text(_definition(tool))
        ]

    def _finder(self, hidden: Tool, prompt: Context) -> Tool | None:
        """Return the prompt's tool with which the agent could find a hidden one, if it has any.

        One of the script's own must say so in its name, as `ToolSearch` does. One that the arm has
        added may say so in its description, or list the hidden tool there or in its parameters.
        """
        scripted_names = {tool.name for tool in self._tools}
        for tool in prompt.tools:
            is_added = tool.name not in scripted_names
            words = f"{tool.name} {tool.description}" if is_added else tool.name
            finds_tools = _ABOUT_TOOLS.search(words) and _ABOUT_FINDING.search(words)
            if is_added and (finds_tools or _lists(tool, hidden)):
                return tool
            if finds_tools and "tool" in words.lower() and tool.name != hidden.name:
                return tool
        return None


def _definition(tool: Tool) -> str:
    """Return a tool's definition as the result of a search gives it."""
    fields = {"name": tool.name, "description": tool.description, "parameters": {**tool.parameters}}
    return compact_json(fields)


def _lists(tool: Tool, hidden: Tool) -> bool:
    offered = f"{tool.description} {compact_json({**tool.parameters})}"
    return bool(re.search(rf"(?<!\w){re.escape(hidden.name)}(?!\w)", offered))


def _hides(prompt: Context, tool: Tool) -> bool:
    """Return whether the prompt lacks the tool, or has it without its own parameters."""
    return all(
        (sent.name, sent.parameters) != (tool.name, tool.parameters) for sent in prompt.tools
    )


def _defines(prompt: Context, tool: Tool) -> bool:
    """Return whether the prompt has the whole tool. An arm may add to its description."""
    return any(
        (sent.name, sent.parameters) == (tool.name, tool.parameters)
        and tool.description in sent.description
        for sent in prompt.tools
    )
