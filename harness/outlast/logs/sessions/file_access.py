"""Which of a log's tool calls read or edit a file."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from outlast.io.read.fields import Record, as_dict, as_str, parsed
from outlast.logs.sessions.fields import count
from outlast.logs.sessions.javascript import tool_calls
from outlast.logs.sessions.shell import patched_files, resolve, shell_access
from outlast.logs.sessions.transcript import FileAccess, Log, ToolUse

# Tool names, in lower case and without underscores.
_READERS = ("read", "readfile", "view", "viewfile", "openfile", "readtextfile", "notebookread")
_EDITORS = (
    "applydiff", "applypatch", "create", "createfile", "edit", "editfile", "insert", "multiedit",
    "notebookedit", "patch", "replace", "replaceinfile", "searchreplace", "strreplace", "undoedit",
    "write", "writefile", "writetofile",
)  # fmt: skip
_SHELLS = (
    "bash", "bashcommand", "exec", "execcommand", "executebash", "executecommand", "localshell",
    "runcommand", "runshellcommand", "runterminalcmd", "shell", "shellcommand", "terminal",
)  # fmt: skip
# Tools whose `command` argument says whether they view or change a file.
_DUAL_PURPOSE = ("fileeditor", "strreplacebasededittool", "strreplaceeditor", "texteditor")
_PATH_KEYS = (
    "file_path", "path", "filePath", "absolute_path", "target_file", "notebook_path", "filename",
    "file",
)  # fmt: skip
_PART_KEYS = ("offset", "limit", "start_line", "end_line", "view_range", "pages")
# Results that show no file, for formats that do not flag them.
_FAILURE = re.compile(
    r"^(?:(?:cat|head|tail|nl|sed): .*(?:No such file|Is a directory|Permission denied))"
    r"|\A(?:Error|ERROR|apply_patch verification failed|<tool_use_error>|\{\"error\": ?\")"
    r"|\A(?:<system-reminder>\s*)?(?:File unchanged since|Wasted call)",
    re.MULTILINE,
)
_FAILURE_CHARACTERS = 400
# A viewer's name, where a command may start, in a script of a read's length.
_MAY_ONLY_READ = re.compile(
    r"""(?s)(?=.{0,1000}\Z)(.*?(?:["'`]|&& ))?(cat|head|tail|nl|sed|view|Get-Content)\b"""
)
_SCRIPT_HEADER = re.compile(r"\AScript .*\n(Wall time.*\n)?Output:\s*")


def recognise(log: Log) -> None:
    """Set each call's `access`, with one name for a file however the calls spell it."""
    calls = []
    for transcript in log.transcripts:
        for reply in transcript.replies:
            for call in reply.calls:
                call.access = _access(call, transcript.directory or log.main.directory)
                calls.append(call)
    paths = {path for call in calls for path in (call.access.read, *call.access.edits) if path}
    root = resolve("", log.main.directory) if log.main.directory else _likely_directory(paths)
    for call in calls:
        read, edits = call.access.read, call.access.edits
        within = tuple(dict.fromkeys(_within(root, path) for path in edits))
        call.access = FileAccess(read and _within(root, read), call.access.lines, within)


def is_read(call: ToolUse) -> bool:
    """Many times quicker than `recognise`, as it needs no path and minds no failure."""
    if (name := _plain(call.name)) in _READERS or name in _EDITORS:
        return name in _READERS
    given = call.arguments
    script = given.get("command") or given.get("cmd") if isinstance(given, dict) else given
    return bool(script and _MAY_ONLY_READ.match(str(script)) and _access(call, "").read)


def _within(root: str, path: str) -> str:
    return path.removeprefix(f"{root}/") if root else path


def _likely_directory(paths: set[str]) -> str:
    """The folder that most often turns one of the relative paths into one of the absolute ones."""
    votes = Counter(
        path[: slash.start()]
        for path in sorted(paths)
        if path.startswith("/")
        for slash in re.finditer("/", path)
        if path[slash.end() :] in paths
    )
    return votes.most_common(1)[0][0] if votes else ""


def _access(call: ToolUse, directory: str) -> FileAccess:
    given = as_dict(parsed(call.arguments) if isinstance(call.arguments, str) else call.arguments)
    name = _plain(call.name.rpartition("__")[2].rpartition(".")[2])
    if name in _DUAL_PURPOSE:
        name = _plain(as_str(given.get("command")))
    if name == "exec" and not given:
        return _script_access(call, directory)
    if name in _SHELLS:
        place = as_str(given.get("workdir") or given.get("cwd"))
        # Bare text is a fenced command.
        script = call.argument_text if name == "bash" and not given else _script(given)
        access = shell_access(script, resolve(directory, place) if place else directory)
        # A script can change a file and then fail, but a failed read shows no file.
        return FileAccess() if access.read and _failed(call) else access
    paths = [*filter(None, [as_str(given[key]) for key in _PATH_KEYS if key in given])][:1]
    if name in _READERS and paths and not _failed(call):
        return FileAccess(resolve(directory, paths[0]), _part(given))
    if name in _EDITORS and not _failed(call):
        texts: Iterable[str] = map(as_str, given.values()) if given else [call.argument_text]
        paths = paths or [path for text in texts for path in patched_files(text)]
        return FileAccess(edits=tuple(resolve(directory, path) for path in paths))
    return FileAccess()


def _failed(call: ToolUse) -> bool:
    return call.failed or bool(_FAILURE.search(call.output[:_FAILURE_CHARACTERS]))


def _script_access(call: ToolUse, directory: str) -> FileAccess:
    """Of JavaScript that calls tools. As in a shell, it is a read if it only prints one file."""
    output = _SCRIPT_HEADER.sub("", call.output[: 2 * _FAILURE_CHARACTERS])
    failed = call.failed or call.output.startswith("Script failed")
    inner = [
        _access(ToolUse(name, given, output, failed), directory)
        for name, given in tool_calls(call.argument_text)
    ]
    if edits := [path for access in inner for path in access.edits]:
        return FileAccess(edits=tuple(edits))
    if len({access.read for access in inner}) != 1 or not inner[0].read:
        return FileAccess()
    return FileAccess(
        inner[0].read, ", ".join(filter(None, (each.lines for each in inner))) or None
    )


@lru_cache
def _plain(name: str) -> str:
    return name.lower().replace("_", "")


def _script(given: Record) -> str:
    script = given.get("command") or given.get("cmd") or given.get("keystrokes")
    return shlex.join(map(as_str, script)) if isinstance(script, list) else as_str(script)


def _part(given: Record) -> str | None:
    stated = {key: given[key] for key in _PART_KEYS if given.get(key) is not None}
    first, lines = count(stated.get("offset")) or 1, count(stated.get("limit"))
    if lines and set(stated) <= {"offset", "limit"}:
        return f"{first}-{first + lines - 1}"
    return ", ".join(f"{key} {value}" for key, value in stated.items()) or None
