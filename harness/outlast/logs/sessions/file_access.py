"""Works out which tool calls in a log read or edit a file.

Agents name their tools and arguments differently, so calls are matched against lists of known
names. Shell commands are passed to `shell`, and Codex's scripts to `javascript`.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from outlast.io.read.fields import Record, as_dict, as_str, objects, parsed
from outlast.logs.sessions.fields import count
from outlast.logs.sessions.javascript import tool_calls
from outlast.logs.sessions.shell import patched_files, resolve, shell_access
from outlast.logs.sessions.transcript import FileAccess, Log, ToolUse

# Tool names are listed in lower case and without underscores.
_READERS = (
    "read", "readfile", "readfiles", "view", "viewfile", "openfile", "readtextfile", "notebookread",
)  # fmt: skip
_EDITORS = (
    "applydiff", "applypatch", "create", "createfile", "edit", "editfile", "editor", "insert",
    "multiedit", "notebookedit", "patch", "replace", "replaceinfile", "searchreplace", "strreplace",
    "undoedit", "write", "writefile", "writetofile",
)  # fmt: skip
_FILE_TOOLS = frozenset(_READERS + _EDITORS)
_SHELLS = (
    "bash", "bashcommand", "exec", "execcommand", "executebash", "executecommand", "localshell",
    "runcommand", "runshellcommand", "runterminalcmd", "shell", "shellcommand", "terminal",
)  # fmt: skip
# For these tools, the `command` argument says whether they view or change a file.
_DUAL_PURPOSE = ("fileeditor", "strreplacebasededittool", "strreplaceeditor", "texteditor")
_PATH_KEYS = (
    "file_path", "path", "filePath", "absolute_path", "target_file", "notebook_path", "filename",
    "file",
)  # fmt: skip
_PART_KEYS = ("offset", "limit", "start_line", "end_line", "view_range", "pages")
# Some log formats do not flag failures, so this matches results that show no file.
_FAILURE = re.compile(
    r"^(?:(?:cat|head|tail|nl|sed): .*(?:No such file|Is a directory|Permission denied))"
    r"|\A(?:Error|ERROR|apply_patch verification failed|<tool_use_error>|\{\"error\": ?\")"
    r"|\A(?:<system-reminder>\s*)?(?:File unchanged since|Wasted call)",
    re.MULTILINE,
)
_FAILURE_REACH = 400
"""How many characters of a result are searched for a sign of failure."""
# Only a short script in which a command may start with a file viewer can be a read.
_VIEWER = r"(?:cat|head|tail|nl|sed|view|Get-Content)\b"
_OPENS_WITH_VIEWER = re.compile(_VIEWER)
_HOLDS_VIEWER = re.compile(rf"""["'`&](?:(?<=&)& |(?<!&)){_VIEWER}""")
_LONGEST_READ_SCRIPT = 1_000
_SCRIPT_HEADER = re.compile(r"\AScript .*\n(Wall time.*\n)?Output:\s*")


def detect_file_access(log: Log) -> None:
    """Set `access` on every tool call in the log, giving each file one consistent path."""
    calls = []
    for transcript in log.transcripts:
        for reply in transcript.replies:
            for call in reply.calls:
                call.access = _call_access(call, transcript.directory or log.main.directory)
                calls.append(call)
    paths = {path for call in calls for path in (call.access.read, *call.access.edits) if path}
    root = resolve("", log.main.directory) if log.main.directory else _likely_directory(paths)
    for call in calls:
        read, edits = call.access.read, call.access.edits
        relative_edits = tuple(dict.fromkeys(_relative_to(root, path) for path in edits))
        call.access = FileAccess(
            read and _relative_to(root, read), call.access.lines, relative_edits
        )


def is_read(call: ToolUse) -> bool:
    """Return whether a tool call reads a file.

    This is many times faster than `detect_file_access`, because a call to a read tool is judged
    by its name alone, without finding its path or checking whether it failed.
    """
    if (name := _normalise_name(call.name)) in _FILE_TOOLS:
        return name in _READERS
    script = call.arguments
    if isinstance(script, dict):
        script = script.get("command") or script.get("cmd")
    if not script or len(script := str(script)) > _LONGEST_READ_SCRIPT:
        return False
    may_read = _OPENS_WITH_VIEWER.match(script) or _HOLDS_VIEWER.search(script)
    return bool(may_read and _call_access(call, "").read)


def is_edit_tool(call: ToolUse) -> bool:
    """Return whether a call is to a tool that only handles files, as opposed to a shell."""
    return _bare_name(call) in (*_EDITORS, *_DUAL_PURPOSE)


def _bare_name(call: ToolUse) -> str:
    """Return a tool's name without any namespace in front of it, as in mcp__files__read."""
    return _normalise_name(call.name.rpartition("__")[2].rpartition(".")[2])


def _relative_to(root: str, path: str) -> str:
    return path.removeprefix(f"{root}/") if root else path


def _likely_directory(paths: set[str]) -> str:
    """Guess the working directory, for a log that does not state it.

    The guess is the folder that most often turns one of the relative paths into an absolute one
    that is also among `paths`.
    """
    votes = Counter(
        path[: slash.start()]
        for path in sorted(paths)
        if path.startswith("/")
        for slash in re.finditer("/", path)
        if path[slash.end() :] in paths
    )
    return votes.most_common(1)[0][0] if votes else ""


def _call_access(call: ToolUse, directory: str) -> FileAccess:
    """Return what one tool call does to files, resolving its paths against `directory`."""
    arguments = as_dict(
        parsed(call.arguments) if isinstance(call.arguments, str) else call.arguments
    )
    name = _bare_name(call)
    if name in _DUAL_PURPOSE:
        name = _normalise_name(as_str(arguments.get("command")))
    if name == "exec" and not arguments:
        return _javascript_access(call, directory)
    if name in _SHELLS:
        workdir = as_str(arguments.get("workdir") or arguments.get("cwd"))
        # A bash call with plain text for arguments is a command from a fenced code block.
        script = (
            call.argument_text if name == "bash" and not arguments else _shell_script(arguments)
        )
        access = shell_access(script, resolve(directory, workdir) if workdir else directory)
        # A script can change a file and then fail, but a failed read shows no file.
        return FileAccess() if access.read and _failed(call) else access
    if name == "readfiles" and len(files := objects(arguments.get("files"))) == 1:
        arguments = files[0]  # Cline's tool takes a list, and a read is of one file.
    candidates = [as_str(arguments[key]) for key in _PATH_KEYS if key in arguments]
    paths = [path for path in candidates if path][:1]
    if name in _READERS and paths and not _failed(call):
        return FileAccess(resolve(directory, paths[0]), _part_label(arguments))
    if name in _EDITORS and not _failed(call):
        texts: Iterable[str] = (
            map(as_str, arguments.values()) if arguments else [call.argument_text]
        )
        paths = paths or [path for text in texts for path in patched_files(text)]
        return FileAccess(edits=tuple(resolve(directory, path) for path in paths))
    return FileAccess()


def _failed(call: ToolUse) -> bool:
    return call.failed or bool(_FAILURE.search(call.output[:_FAILURE_REACH]))


def _javascript_access(call: ToolUse, directory: str) -> FileAccess:
    """Return what a script's tool calls do to files. It is a read if it only prints one file."""
    output = _SCRIPT_HEADER.sub("", call.output[: 2 * _FAILURE_REACH])
    failed = call.failed or call.output.startswith("Script failed")
    accesses = [
        _call_access(ToolUse(name, arguments, output, failed), directory)
        for name, arguments in tool_calls(call.argument_text)
    ]
    if edits := [path for access in accesses for path in access.edits]:
        return FileAccess(edits=tuple(edits))
    if len({access.read for access in accesses}) != 1 or not accesses[0].read:
        return FileAccess()
    parts = [access.lines for access in accesses if access.lines]
    return FileAccess(read=accesses[0].read, lines=", ".join(parts) or None)


@lru_cache
def _normalise_name(name: str) -> str:
    return name.lower().replace("_", "")


def _shell_script(arguments: Record) -> str:
    script = arguments.get("command") or arguments.get("cmd") or arguments.get("keystrokes")
    return shlex.join(map(as_str, script)) if isinstance(script, list) else as_str(script)


def _part_label(arguments: Record) -> str | None:
    """Return a label such as "1-50" for the part of a file that is read, or None for all."""
    part_arguments = {key: arguments[key] for key in _PART_KEYS if arguments.get(key) is not None}
    first = count(part_arguments.get("offset")) or 1
    lines = count(part_arguments.get("limit"))
    if lines and set(part_arguments) <= {"offset", "limit"}:
        return f"{first}-{first + lines - 1}"
    return ", ".join(f"{key} {value}" for key, value in part_arguments.items()) or None
