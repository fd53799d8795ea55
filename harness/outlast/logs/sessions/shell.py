"""What a shell command reads and edits, judged from its text alone. Nothing is ever run."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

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
_PATCHED = re.compile(
    r"^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): |\+\+\+ (?:b/)?)([^\t\r\n]+)", re.MULTILINE
)
_NOT_A_PATH = re.compile(r"[$`*?]|^/dev/|^-?$")
_SED_RANGES = re.compile(r"(?:\d+(?:, ?(?:\+?\d+|\$))? ?[pq];? ?)+")
# The programs that print a file, each with its options that take a value.
_VIEWERS = {
    "cat": (),
    "head": ("-n", "-c"),
    "tail": ("-n", "-c"),
    "nl": ("-b", "-v", "-w", "-s", "-n"),
    "sed": ("-e", "-f"),
    "Get-Content": ("-Encoding", "-TotalCount", "-Tail"),
}
_SHELLS = ("bash", "sh", "zsh")
_NESTED_SHELLS = 3


@dataclass
class _Command:
    piped: bool = False
    """Whether its input is the output of the command before."""
    words: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    heredoc: str = ""
    directory: str = ""

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0]) if self.words else ""

    def paths(self, names: list[str]) -> list[str]:
        plain = (name for name in names if not _NOT_A_PATH.search(name))
        return [resolve(self.directory, name) for name in plain]


def shell_access(script: str, directory: str = "") -> FileAccess:
    """An edit, if any command writes a file. A read, if all that it does is print one file."""
    commands = list(_in_directories(script, directory))
    if edits := [path for command in commands for path in command.paths(_edited(command))]:
        return FileAccess(edits=tuple(dict.fromkeys(edits)))
    files, parts = set(), []
    for command in commands:
        view = _view(command)
        if view is None or len(view[0]) != (0 if command.piped else 1):
            return FileAccess()
        if len(paths := command.paths(view[0])) != len(view[0]):
            return FileAccess()
        files.update(paths)
        parts.append(view[1])
    if len(files) != 1:
        return FileAccess()
    return FileAccess(files.pop(), ", ".join(filter(None, parts)) or None)


def patched_files(patch: str) -> list[str]:
    """The files that a unified diff, or a patch in `apply_patch`'s form, changes."""
    return [name.strip() for name in _PATCHED.findall(patch) if name != "/dev/null"]


def resolve(directory: str, path: str) -> str:
    path = path.replace("\\", "/")
    stands_alone = path.startswith("~") or path[1:3] == ":/"
    joined = path if stands_alone else posixpath.join(directory.replace("\\", "/"), path)
    return posixpath.normpath(joined)


def _in_directories(script: str, directory: str, depth: int = 0) -> Iterator[_Command]:
    for command in _parse(script):
        while command.words and re.fullmatch(r"sudo|then|do|\w+=.*", command.words[0], re.DOTALL):
            del command.words[0]
        words = command.words
        wraps = len(words) == 3 and re.fullmatch(r"-l?c", words[1]) and not command.writes
        if command.program == "cd":
            directory = resolve(directory, words[-1] if words[1:] else "~")
        elif command.program in _SHELLS and wraps and depth < _NESTED_SHELLS:
            yield from _in_directories(words[2], directory, depth + 1)
        elif words or command.writes:
            command.directory = directory
            yield command


def _parse(script: str) -> list[_Command]:
    """The simple commands of a script; none if a quote is left open."""
    commands, redirect, at = [_Command()], "", 0
    heredocs: list[tuple[_Command, str]] = []
    while found := _TOKEN.match(script, at):
        at, command = found.end(), commands[-1]
        if found["broken"]:
            return []
        if found["redirect"]:
            redirect = found["redirect"]
        elif operator := found["operator"]:
            while operator == "\n" and heredocs:
                reader, delimiter = heredocs.pop(0)
                reader.heredoc, at = _heredoc(script, at, delimiter)
            if command.words or command.writes:
                commands.append(_Command(piped=operator == "|"))
        else:
            word = _QUOTED.sub(lambda part: part[1] or part[2] or part[3] or "", found["word"])
            if redirect in ("<<", "<<-"):
                heredocs.append((command, word))
            elif ">" in redirect and not redirect.endswith("&") and redirect[0] != "2":
                command.writes.append(word)
            elif not redirect:
                command.words.append(word)
            redirect = ""
    return commands


def _heredoc(script: str, start: int, delimiter: str) -> tuple[str, int]:
    """Its body, and where the script goes on."""
    at = start
    while at < len(script):
        end = script.find("\n", at) + 1 or len(script)
        if script[at:end].strip() == delimiter:
            return script[start:at], end
        at = end
    return script[start:], len(script)


def _edited(command: _Command) -> list[str]:
    program, arguments = command.program, command.words[1:]
    names = []
    if program == "tee":
        names = _split(arguments, ())[1]
    elif program in ("apply_patch", "applypatch", "patch") or command.words[:2] == ["git", "apply"]:
        names = patched_files("\n".join([*arguments, command.heredoc]))
    elif program in ("sed", "perl"):
        options, operands = _split([word for word in arguments if word], ("-e", "-f", "-pe"))
        if any(re.match(r"-[nErzpl0-9]*i|--in-place", option) for option in options):
            has_script = any(option.startswith(("-e", "-f", "-pe", "--exp")) for option in options)
            names = operands if has_script else operands[1:]
    return [*names, *command.writes]


def _view(command: _Command) -> tuple[list[str], str] | None:
    """The files that a command prints and a label for the part, if printing is all it does."""
    program = command.program
    if program not in _VIEWERS or command.writes:
        return None
    options, operands = _split(command.words[1:], _VIEWERS[program])
    if program == "sed":
        scripts = [option[2:] for option in options if option.startswith("-e")]
        if not scripts:
            scripts, operands = operands[:1], operands[1:]
        if "-n" not in options or not _SED_RANGES.fullmatch(script := ";".join(scripts)):
            return None
        ranges = re.findall(r"(\d[^pq]*?) ?p", script)
        return operands, ", ".join(re.sub(", ?", "-", each) for each in ranges)
    if program in ("cat", "nl") or (program == "Get-Content" and not options):
        return operands, ""
    lines = re.fullmatch(r"-n?(\d+)", "".join(options) or "-10")
    return operands, f"1-{lines[1]}" if lines and program == "head" else " ".join(
        [program, *options]
    )


def _split(arguments: list[str], valued: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The options, each joined to its value, and the operands."""
    options: list[str] = []
    operands: list[str] = []
    rest = iter(arguments)
    for word in rest:
        if word in valued:
            options.append(word + next(rest, ""))
        else:
            (options if word.startswith("-") else operands).append(word)
    return options, operands
