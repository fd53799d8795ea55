"""Turns the script's tool calls into ones that a coding agent can safely be given."""

import json
import re
from collections.abc import Sequence

from outlast.bench.context.items import FileEdit, FileRead, ToolCall
from outlast.bench.external.agent_tools import ToolTable, ToolTemplate
from outlast.bench.external.placeholders import fill, fill_data
from outlast.bench.external.process import ProgramFailed
from outlast.bench.runner.agents.texts import as_plain_message, quotes, unwrapped
from outlast.bench.runner.agents.workspace import AgentWorkspace, TextEdit
from outlast.bench.scenario.tools import DELEGATE
from outlast.io.read.fields import Record, as_dict, as_str, parsed
from outlast.io.write.terminal import printable
from outlast.llm.prompt.messages import Message, Request, compact_json

_SHOWN_CHARACTERS = 200


def delegated_task(call: ToolCall) -> str | None:
    """Return the task, if the call is the one by which the script starts a sub-agent."""
    if call.name != DELEGATE or call.refetched:
        return None
    arguments = as_dict(parsed(call.arguments))
    return str(arguments["task"]) if arguments.get("agent") == call.label else None


class CodingTools:
    """Writes the calls of one conversation for an agent's own tools, and prepares their results."""

    def __init__(self, table: ToolTable, workspace: AgentWorkspace, *, can_delegate: bool) -> None:
        self._table = table
        self._workspace = workspace
        self._sub_agent = table.sub_agent if can_delegate else None
        self._unchecked: dict[str, ToolCall] = {}
        """The script's calls whose results have yet to be checked, by their ids."""
        self._unchecked_edits: list[TextEdit] = []
        self._proven_kinds: set[type] = set()
        """The kinds of call that the agent has been seen to carry out."""

    def starts_sub_agent(self, call: ToolCall) -> bool:
        """Return whether the agent will start a sub-agent of its own for this call."""
        return self._sub_agent is not None and delegated_task(call) is not None

    def call_for(self, call: ToolCall, history: Sequence[Message]) -> Record:
        """Return the entry of `tool_calls` that has the agent do what the script's call does."""
        tool, values = self._prepare(call)
        self._unchecked[call.id] = call
        values["workspace"] = str(self._workspace.folder)
        for name, pattern in tool.captures.items():
            values[name] = _captured(pattern, values, history)
        if tool.input is not None:
            custom = {"name": tool.name, "input": fill(tool.input, values)}
            return {"id": call.id, "type": "custom", "custom": custom}
        function = {"name": tool.name, "arguments": compact_json(fill_data(tool.arguments, values))}
        return {"id": call.id, "type": "function", "function": function}

    def check_results(self, request: Request) -> None:
        """Raise `ProgramFailed` if the first read or the first command did not return its text.

        The agent's tools then differ from its file's, which the audit would blame on its strategy.
        """
        calls, self._unchecked = self._unchecked, {}
        for message in request.messages:
            call = calls.get(as_str(message.body.get("tool_call_id")))
            if not call or isinstance(call, FileEdit) or type(call) in self._proven_kinds:
                continue
            if quotes(unwrapped(message.text), call.text):
                self._proven_kinds.add(type(call))
            elif call.text.strip():
                action = "read a file" if isinstance(call, FileRead) else "run a command"
                result = printable(" ".join(message.text.split())[:_SHOWN_CHARACTERS])
                raise ProgramFailed(
                    f'did not {action} when the model asked it to. The result was "{result}". '
                    "Check `tools` in its file against this version of the agent"
                )

    def has_failed_edit(self) -> bool:
        """Return whether an edit that was asked for since the last check left its file alone."""
        edits, self._unchecked_edits = self._unchecked_edits, []
        return any(self._workspace.text_of(edit.path) == edit.text_before for edit in edits)

    def _prepare(self, call: ToolCall) -> tuple[ToolTemplate, dict[str, object]]:
        table, workspace = self._table, self._workspace
        if isinstance(call, FileRead):
            return table.read, {"path": workspace.prepare_read(call.path, call.lines, call.text)}
        if isinstance(call, FileEdit):
            change = as_dict(parsed(call.arguments)).get("change", call.arguments)
            edit = workspace.prepare_edit(call.paths[0], str(change))
            self._unchecked_edits.append(edit)
            as_patch = {"added": _prefixed("+", edit.new), "patch_json": json.dumps(_patch(edit))}
            return table.edit, edit._asdict() | as_patch
        if self._sub_agent and (task := delegated_task(call)) is not None:
            return self._sub_agent, {"task": as_plain_message(task)}
        return table.run, {"command": workspace.prepare_command(call.text)}


def _patch(edit: TextEdit) -> str:
    """Return an edit in the format of OpenAI's apply_patch tool."""
    changes = f"{_prefixed('-', edit.old)}\n{_prefixed('+', edit.new)}"
    return f"*** Begin Patch\n*** Update File: {edit.path}\n@@\n{changes}\n*** End Patch"


def _prefixed(sign: str, text: str) -> str:
    """Put a sign before each line, so that no line of a scenario can be a patch's instruction."""
    return "\n".join(sign + line for line in text.splitlines() or [""])


def _captured(pattern: str, values: dict[str, object], history: Sequence[Message]) -> str:
    """Return the pattern's group in the newest tool result that matches, or "" if none does."""
    escaped = {name: re.escape(str(value)) for name, value in values.items()}
    try:
        expression = re.compile(fill(pattern, escaped))
    except re.error as error:
        raise ProgramFailed(f"has a pattern that fails: {error}. Correct `captures`") from None
    results = (message.text for message in reversed(history) if message.role == "tool")
    return next((match[1] for text in results if (match := expression.search(text))), "")
