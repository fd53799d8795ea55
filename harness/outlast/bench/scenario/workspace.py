"""The files that a scripted agent works on, and what its tools return."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from outlast.bench.context.context import Tool
from outlast.bench.context.items import Command, FileEdit, FileRead, ToolCall, scripted
from outlast.bench.scenario.schema import Action, Scenario, Step, TextSource, Turn
from outlast.bench.scenario.texts import TextGenerator, line_range
from outlast.llm.prompt.messages import compact_json

READ, EDIT, RUN, DELEGATE = "read_file", "edit_file", "run_command", "delegate"
# Not validated, which would build the model's schema at every start.
_USUAL_CHANGE = TextSource.model_construct(tokens=(50, 50))
# It still draws a seed, on which later texts depend.
_UNSEEN_CHANGE = TextSource.model_construct(tokens=(0, 0))


def _tool(name: str, description: str, *parameters: str) -> Tool:
    properties = {parameter: {"type": "string"} for parameter in parameters}
    return Tool(name, description, {"type": "object", "properties": properties})


BUILT_IN_TOOLS = {
    READ: _tool(READ, "Read a file.", "path", "lines"),
    EDIT: _tool(EDIT, "Change a file.", "path", "change"),
    RUN: _tool(RUN, "Run a shell command.", "command"),
    DELEGATE: _tool(DELEGATE, "Give a task to a sub-agent.", "agent", "task"),
}


def tools_used(turns: tuple[Turn, ...]) -> list[str]:
    """The tools that the steps call, but for those that an event adds later."""
    used: dict[str, None] = {}
    added: set[str] = set()
    for entry in _entries(turns):
        added |= {tool.name for tool in entry.add_tools}
        if isinstance(entry, Step) and entry.makes_call:
            used |= dict.fromkeys([DELEGATE] if entry.agent else map(_tool_name, entry.actions))
    return [name for name in used if name not in added]


def every_entry(entries: tuple[Turn, ...] | tuple[Step, ...]) -> Iterator[Turn | Step]:
    """The turns and steps as they are written, those of sub-agents too."""
    for entry in entries:
        yield entry
        inner = entry if isinstance(entry, Turn) else entry.agent
        yield from every_entry(inner.turns or inner.steps) if inner else ()


def _entries(entries: tuple[Turn, ...] | tuple[Step, ...]) -> Iterator[Turn | Step]:
    for entry in entries:
        yield entry
        if isinstance(entry, Turn):
            yield from _entries(entry.turns or entry.steps)
        elif entry.agent and entry.agent.tools is None:
            yield from _entries(entry.agent.turns or entry.agent.steps)


def _tool_name(action: Action) -> str:
    return action.tool or (READ if action.read else EDIT if action.edit else RUN)


class Workspace:
    """Shared by an agent and its sub-agents."""

    def __init__(self, scenario: Scenario, writer: TextGenerator) -> None:
        self.versions: Mapping[str, int] = {}
        """Edits so far, by path. Replaced and never changed, so a step can keep it."""
        self._scenario = scenario
        self._writer = writer
        self._inline = scenario.tool_style == "inline"
        self._texts: dict[str, str] = {}

    def perform(self, action: Action, ids: Iterator[str], **labels: Any) -> list[ToolCall]:
        """The calls that an action makes, with their results."""
        writer = self._writer
        labels["name"] = _tool_name(action)
        given = None if action.arguments is None else writer.arguments(action.arguments)
        output = writer.text(action.output) if action.output else None
        if action.read:
            return [
                self._read(path, action, given, output, labels | {"id": next(ids)})
                for path in self.paths(action.read)
            ]
        labels["id"] = next(ids)
        if action.edit:
            return [self._edit(action, given, output, labels)]
        facts = [self._scenario.facts[name].statement for name in action.plant]
        command = writer.fill(action.run or "")
        return [
            Command(
                writer.bury(facts, "(no output)" if output is None else output, action.depth),
                arguments=given or compact_json({"command": command} if command else {}),
                label=f"$ {command}" if command else f"{action.tool} {given or ''}".strip(),
                **labels,
            )
        ]

    def paths(self, names: Iterable[str]) -> list[str]:
        """File names with their {{picks}} filled in."""
        return [name if name in self._scenario.files else self._writer.fill(name) for name in names]

    def read_again(self, read: FileRead) -> FileRead:
        """What the same read would return now. A log has nothing newer than what it recorded."""
        text = read.text if read.recorded else self._text(read.path, read.lines)
        return scripted(replace(read, text=text, version=self.versions.get(read.path, 0)))

    def _read(
        self, path: str, action: Action, given: str | None, output: str | None, labels: Any
    ) -> FileRead:
        part = {"lines": action.lines} if action.lines else {}
        return FileRead(
            self._text(path, action.lines) if output is None else output,
            arguments=given or compact_json({"path": path, **part}),
            label=f"{path}:{action.lines}" if action.lines else path,
            path=path,
            lines=action.lines,
            version=self.versions.get(path, 0),
            recorded=output is not None,
            **labels,
        )

    def _edit(self, action: Action, given: str | None, output: str | None, labels: Any) -> FileEdit:
        paths = tuple(dict.fromkeys(self.paths(action.edit)))
        is_seen = not given or any(path in self._scenario.files for path in paths)
        change = self._writer.text(action.change or (_USUAL_CHANGE if is_seen else _UNSEEN_CHANGE))
        for path in paths:
            self._change(path, change)
        named = ", ".join(paths)
        result = f"Edited {named}." if output is None else output
        return FileEdit(
            given or change if self._inline else result,
            arguments=""
            if self._inline
            else given or compact_json({"path": named, "change": change}),
            label=f"edit {named}",
            paths=paths,
            versions=tuple(self.versions[path] for path in paths),
            **labels,
        )

    def _change(self, path: str, change: str) -> None:
        """A generated file becomes new text of the same size. Any other gains the change."""
        version = self.versions.get(path, 0) + 1
        self.versions = {**self.versions, path: version}
        if (source := self._scenario.files.get(path)) and not source.tokens:
            self._texts[path] = f"{self._text(path)}\n{change}"
        else:
            self._texts.pop(path, None)

    def _text(self, path: str, lines: str | None = None) -> str:
        if path not in self._texts:
            source, version = self._scenario.files[path], self.versions.get(path, 0)
            # A file's own braces are never variables.
            self._texts[path] = source.text or self._writer.text(source, ("file", path), version)
        if lines is None:
            return self._texts[path]
        return "".join(self._texts[path].splitlines(keepends=True)[line_range(lines)])
