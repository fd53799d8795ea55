"""Keeps the scratch folder in which a coding agent reads, edits and runs what the script says.

A scenario is not trusted. Its paths become plain names in this folder, and its commands are never
run: the agent runs `step N`, a script of ours that prints the prepared output.
"""

import re
import shlex
from itertools import count
from pathlib import Path
from typing import NamedTuple

from outlast.bench.scenario.schema import Scenario

_LONGEST_NAME = 60
_UNREAD_TEXT = "This file has not been read yet.\n"


class TextEdit(NamedTuple):
    """A change that an agent's edit tool can make: one line of a file is replaced."""

    path: str
    old: str
    new: str
    line: int
    text_before: str


class AgentWorkspace:
    """The files that a coding agent and its sub-agents work on, in a folder under `root`."""

    def __init__(self, root: Path, scenario: Scenario) -> None:
        self.folder = root / "project"
        self.commands = root / "bin"
        """The folder with the `step` script, which goes on the agent's PATH."""
        self._outputs = root / "outputs"
        for folder in (self.folder, self.commands, self._outputs):
            folder.mkdir()
        script = self.commands / "step"
        script.write_text(f'#!/bin/sh\nexec cat {shlex.quote(str(self._outputs))}/"$1"\n')
        script.chmod(0o700)
        self._output_numbers = count(1)
        self._names: dict[tuple[str, str | None], str] = {}
        self._last_read: dict[str, str] = {}
        """For each path of the scenario, the file that held the part of it that was read last."""
        # Some agents list the folder in their prompt, which should not change as files are read.
        for path in scenario.files:
            self._name_of(path, None)

    def prepare_read(self, path: str, lines: str | None, text: str) -> str:
        """Put the text that a read must return into a file, and return that file's name."""
        name = self._last_read[path] = self._name_of(path, lines)
        data = text.encode(errors="replace")
        file = self.folder / name
        if not file.is_file() or file.read_bytes() != data:
            file.write_bytes(data)
        return name

    def prepare_edit(self, path: str, change: str) -> TextEdit:
        """Return an edit that puts `change` in place of a line which the file has only once."""
        name = self._last_read.get(path) or self._name_of(path, None)
        text = self.text_of(name)
        lines = text.split("\n")
        unique = (line for line in lines if line.strip() and text.count(line) == 1)
        old = next(unique, text.rstrip("\n"))
        number = lines.index(old) + 1 if old in lines else 1
        # Edit tools refuse a change that changes nothing.
        return TextEdit(name, old, f"{change}." if change == old else change, number, text)

    def text_of(self, name: str) -> str:
        return (self.folder / name).read_text(encoding="utf-8", errors="replace")

    def prepare_command(self, output: str) -> str:
        """Save a tool's output, and return the command that prints it."""
        number = next(self._output_numbers)
        (self._outputs / str(number)).write_bytes(output.encode(errors="replace"))
        return f"step {number}"

    def _name_of(self, path: str, lines: str | None) -> str:
        """Return the name of the file for a part of a scenario's file, which is made if it is new.

        The name has no folder and ends in .txt, so that it cannot leave the workspace, be taken for
        a flag, or be loaded as the agent's configuration, instructions or plug-in.
        """
        if (path, lines) not in self._names:
            label = f"{path}-{lines}" if lines else path
            stem = re.sub(r"[^A-Za-z0-9.-]", "_", label)[-_LONGEST_NAME:].lstrip("._-") or "file"
            candidates = (f"{stem}{f'-{n}' if n > 1 else ''}.txt" for n in count(1))
            name = next(name for name in candidates if not (self.folder / name).exists())
            (self.folder / name).write_text(_UNREAD_TEXT)
            self._names[path, lines] = name
        return self._names[path, lines]
