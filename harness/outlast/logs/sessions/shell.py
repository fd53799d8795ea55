"""Works out which files a shell command reads or edits, from its text alone.

Nothing is ever run. A small tokenizer splits the script into simple commands, which are compared
with the programs that agents usually use to print and change files.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from outlast.logs.sessions.transcript import FileAccess

_TOKEN = re.compile(
    r"""(?:[^\S\n]|\\\r?\n|\#[^\n]*)*+
    (?: (?P<redirect> \d?>& | \d?>[>|]? | &>>? | <<[<-]? | < )
      | (?P<operator> && | \|\| | [;|&\n()] )
      | (?P<word> (?: '[^']*+' | "(?:[^"\\]|\\.)*+" | \\. | [^\s'"\\;|&<>()] )++ )
      | (?P<broken> . ) )""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)""", re.DOTALL)
_PATCHED_FILE = re.compile(
    r"^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): |\+\+\+ (?:b/)?)([^\t\r\n]+)", re.MULTILINE
)
_NOT_A_PATH = re.compile(r"[$`*?]|^/dev/|^-?$")
_SED_RANGES = re.compile(r"(?:\d+(?:, ?(?:\+?\d+|\$))? ?[pq];? ?)+")
# These programs print a file. Each is listed with its options that take a value.
_VIEWERS = {
    "cat": (),
    "head": ("-n", "-c"),
    "tail": ("-n", "-c"),
    "nl": ("-b", "-v", "-w", "-s", "-n"),
    "sed": ("-e", "-f"),
    "Get-Content": ("-Encoding", "-TotalCount", "-Tail"),
}
_COMMAND_PREFIX = re.compile(r"sudo|then|do|\w+=.*", re.DOTALL)
"""Matches a word that may stand in front of the program's name."""
_SHELLS = ("bash", "sh", "zsh")
_MAX_SHELL_DEPTH = 3


@dataclass
class _Command:
    """One simple command of a script: a program, its arguments and its redirections."""

    piped: bool = False
    """Whether its input is the output of the command before."""
    words: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    """The files that its output is redirected to."""
    heredoc: str = ""
    directory: str = ""

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0]) if self.words else ""

    def paths(self, names: list[str]) -> list[str]:
        """Resolve the names that are plain paths, leaving out globs, variables and devices."""
        plain = (name for name in names if not _NOT_A_PATH.search(name))
        return [resolve(self.directory, name) for name in plain]


class _FileView(NamedTuple):
    """The files that a command prints, and a label for the part printed ("" for all)."""

    files: list[str]
    part: str


def shell_access(script: str, directory: str = "") -> FileAccess:
    """Return what a script does to files when it starts in `directory`.

    It is an edit if any command writes a file, and a read if all it does is print one file.
    """
    commands = list(_commands_with_directories(script, directory))
    if edits := [path for command in commands for path in command.paths(_edited_files(command))]:
        return FileAccess(edits=tuple(dict.fromkeys(edits)))
    files = set()
    parts = []
    for command in commands:
        view = _file_view(command)
        expected_files = 0 if command.piped else 1
        if view is None or len(view.files) != expected_files:
            return FileAccess()
        paths = command.paths(view.files)
        if len(paths) != expected_files:
            return FileAccess()
        files.update(paths)
        if view.part:
            parts.append(view.part)
    if len(files) != 1:
        return FileAccess()
    return FileAccess(read=files.pop(), lines=", ".join(parts) or None)


def patched_files(patch: str) -> list[str]:
    """Return the files changed by a unified diff, or by a patch in `apply_patch`'s format."""
    return [name.strip() for name in _PATCHED_FILE.findall(patch) if name != "/dev/null"]


def resolve(directory: str, path: str) -> str:
    """Return `path` joined to `directory` and normalised, with forward slashes throughout."""
    path = path.replace("\\", "/")
    ignores_directory = path.startswith("~") or path[1:3] == ":/"
    joined = path if ignores_directory else posixpath.join(directory.replace("\\", "/"), path)
    return posixpath.normpath(joined)


def _commands_with_directories(script: str, directory: str, depth: int = 0) -> Iterator[_Command]:
    """Yield each command with its working directory, following `cd` and entering `bash -c`."""
    for command in _parse(script):
        while command.words and _COMMAND_PREFIX.fullmatch(command.words[0]):
            del command.words[0]
        words = command.words
        runs_inline_script = (
            len(words) == 3 and re.fullmatch(r"-l?c", words[1]) and not command.writes
        )
        if command.program == "cd":
            directory = resolve(directory, words[-1] if words[1:] else "~")
        elif command.program in _SHELLS and runs_inline_script and depth < _MAX_SHELL_DEPTH:
            yield from _commands_with_directories(words[2], directory, depth + 1)
        elif words or command.writes:
            command.directory = directory
            yield command


def _parse(script: str) -> list[_Command]:
    """Split a script into simple commands. A script with an unclosed quote has none."""
    commands = [_Command()]
    redirect = ""
    position = 0
    heredocs: list[tuple[_Command, str]] = []
    while token := _TOKEN.match(script, position):
        position = token.end()
        command = commands[-1]
        if token["broken"]:
            return []
        if token["redirect"]:
            redirect = token["redirect"]
        elif operator := token["operator"]:
            while operator == "\n" and heredocs:
                reader, delimiter = heredocs.pop(0)
                reader.heredoc, position = _read_heredoc(script, position, delimiter)
            if command.words or command.writes:
                commands.append(_Command(piped=operator == "|"))
        else:
            word = _QUOTED.sub(lambda part: part[1] or part[2] or part[3] or "", token["word"])
            if redirect in ("<<", "<<-"):
                heredocs.append((command, word))
            elif ">" in redirect and not redirect.endswith("&") and redirect[0] != "2":
                command.writes.append(word)
            elif not redirect:
                command.words.append(word)
            redirect = ""
    return commands


def _read_heredoc(script: str, start: int, delimiter: str) -> tuple[str, int]:
    """Return the body of a here-document, and the position at which the script continues."""
    position = start
    while position < len(script):
        end = script.find("\n", position) + 1 or len(script)
        if script[position:end].strip() == delimiter:
            return script[start:position], end
        position = end
    return script[start:], len(script)


def _edited_files(command: _Command) -> list[str]:
    """Return the names of the files that a command writes, patches or edits in place."""
    program, arguments = command.program, command.words[1:]
    names: list[str] = []
    if program == "tee":
        _, names = _split_arguments(arguments, ())
    elif program in ("apply_patch", "applypatch", "patch") or command.words[:2] == ["git", "apply"]:
        names = patched_files("\n".join([*arguments, command.heredoc]))
    elif program in ("sed", "perl"):
        options, operands = _split_arguments(
            [word for word in arguments if word], ("-e", "-f", "-pe")
        )
        if any(re.match(r"-[nErzpl0-9]*i|--in-place", option) for option in options):
            has_script = any(option.startswith(("-e", "-f", "-pe", "--exp")) for option in options)
            names = operands if has_script else operands[1:]
    return [*names, *command.writes]


def _file_view(command: _Command) -> _FileView | None:
    """Return what a command prints, or None if it does anything other than print files."""
    program = command.program
    if program not in _VIEWERS or command.writes:
        return None
    options, operands = _split_arguments(command.words[1:], _VIEWERS[program])
    if program == "sed":
        scripts = [option[2:] for option in options if option.startswith("-e")]
        if not scripts:
            scripts, operands = operands[:1], operands[1:]
        script = ";".join(scripts)
        if "-n" not in options or not _SED_RANGES.fullmatch(script):
            return None
        ranges = re.findall(r"(\d[^pq]*?) ?p", script)
        return _FileView(operands, ", ".join(re.sub(", ?", "-", lines) for lines in ranges))
    if program in ("cat", "nl") or (program == "Get-Content" and not options):
        return _FileView(operands, "")
    # Without options, head prints ten lines.
    line_count = re.fullmatch(r"-n?(\d+)", "".join(options) or "-10")
    if program == "head" and line_count:
        return _FileView(operands, f"1-{line_count[1]}")
    return _FileView(operands, " ".join([program, *options]))


def _split_arguments(
    arguments: list[str], options_with_values: tuple[str, ...]
) -> tuple[list[str], list[str]]:
    """Return the options, each joined to its value, and the operands."""
    options: list[str] = []
    operands: list[str] = []
    remaining = iter(arguments)
    for word in remaining:
        if word in options_with_values:
            options.append(word + next(remaining, ""))
        elif word.startswith("-"):
            options.append(word)
        else:
            operands.append(word)
    return options, operands
