"""Simulates the files that a scripted agent works on, and the results of its tools."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from outlast.bench.context.items import Command, FileEdit, FileRead, ToolCall, scripted
from outlast.bench.scenario.schema import Action, Scenario, TextSource
from outlast.bench.scenario.texts import TextGenerator, line_range
from outlast.bench.scenario.tools import tool_name
from outlast.llm.prompt.messages import compact_json

# These two skip validation, which would build the model's schema at every start.
_DEFAULT_CHANGE = TextSource.model_construct(tokens=(50, 50))
# A change that is never sent still draws a seed, because later texts depend on that.
_EMPTY_CHANGE = TextSource.model_construct(tokens=(0, 0))


class Workspace:
    """The current state of a scenario's files, which an agent and its sub-agents share."""

    def __init__(self, scenario: Scenario, texts: TextGenerator) -> None:
        self.versions: Mapping[str, int] = {}
        """The number of edits to each path. An edit replaces the mapping, so steps can keep it."""
        self._scenario = scenario
        self._texts = texts
        self._inline = scenario.tool_style == "inline"
        self._file_texts: dict[str, str] = {}

    def perform(self, action: Action, ids: Iterator[str], **fields: Any) -> list[ToolCall]:
        """Return the calls that an action makes, with their results and the given `fields`."""
        texts = self._texts
        fields["name"] = tool_name(action)
        arguments = None if action.arguments is None else texts.arguments(action.arguments)
        output = texts.text(action.output) if action.output else None
        if action.read:
            return [
                self._read(path, action, arguments, output, fields | {"id": next(ids)})
                for path in self.paths(action.read)
            ]
        fields["id"] = next(ids)
        if action.edit:
            return [self._edit(action, arguments, output, fields)]
        facts = [self._scenario.facts[name].statement for name in action.plant]
        command = texts.fill(action.run or "")
        return [
            Command(
                texts.bury(facts, "(no output)" if output is None else output, action.depth),
                arguments=arguments or compact_json({"command": command} if command else {}),
                label=f"$ {command}" if command else f"{action.tool} {arguments or ''}".strip(),
                **fields,
            )
        ]

    def paths(self, names: Iterable[str]) -> list[str]:
        """Return the file names with their {{picks}} filled in."""
        return [name if name in self._scenario.files else self._texts.fill(name) for name in names]

    def read_again(self, read: FileRead) -> FileRead:
        """Return what the same read would give now. A read from a log keeps its recorded text."""
        text = read.text if read.recorded else self._file_text(read.path, read.lines)
        return scripted(replace(read, text=text, version=self.versions.get(read.path, 0)))

    def _read(
        self, path: str, action: Action, arguments: str | None, output: str | None, fields: Any
    ) -> FileRead:
        part = {"lines": action.lines} if action.lines else {}
        return FileRead(
            self._file_text(path, action.lines) if output is None else output,
            arguments=arguments or compact_json({"path": path, **part}),
            label=f"{path}:{action.lines}" if action.lines else path,
            path=path,
            lines=action.lines,
            version=self.versions.get(path, 0),
            recorded=output is not None,
            **fields,
        )

    def _edit(
        self, action: Action, arguments: str | None, output: str | None, fields: Any
    ) -> FileEdit:
        paths = tuple(dict.fromkeys(self.paths(action.edit)))
        change_is_sent = not arguments or any(path in self._scenario.files for path in paths)
        change = self._texts.text(
            action.change or (_DEFAULT_CHANGE if change_is_sent else _EMPTY_CHANGE)
        )
        for path in paths:
            self._apply_change(path, change)
        path_list = ", ".join(paths)
        if self._inline:
            # There is no tool call to carry the change, so it is pasted as the result.
            result = arguments or change
            arguments = ""
        else:
            result = f"Edited {path_list}." if output is None else output
            arguments = arguments or compact_json({"path": path_list, "change": change})
        return FileEdit(
            result,
            arguments=arguments,
            label=f"edit {path_list}",
            paths=paths,
            versions=tuple(self.versions[path] for path in paths),
            recorded=output is not None,
            **fields,
        )

    def _apply_change(self, path: str, change: str) -> None:
        """Edit a file. A generated one becomes new text of its size; another gains the change."""
        version = self.versions.get(path, 0) + 1
        self.versions = {**self.versions, path: version}
        source = self._scenario.files.get(path)
        if source and not source.tokens:
            self._file_texts[path] = f"{self._file_text(path)}\n{change}"
        else:
            self._file_texts.pop(path, None)

    def _file_text(self, path: str, lines: str | None = None) -> str:
        if path not in self._file_texts:
            source = self._scenario.files[path]
            version = self.versions.get(path, 0)
            # A file's own braces are never variables.
            self._file_texts[path] = source.text or self._texts.text(
                source, ("file", path), version
            )
        if lines is None:
            return self._file_texts[path]
        return "".join(self._file_texts[path].splitlines(keepends=True)[line_range(lines)])
