"""Reads a program file, which says how to start a filter, a proxy or an agent as an arm."""

import keyword
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from outlast.bench.external.agent_tools import TOOL_PLACEHOLDERS, Pattern, ToolTable
from outlast.bench.external.placeholders import PLACEHOLDER
from outlast.errors import InputError, suggest
from outlast.io.read import limits
from outlast.io.read.models import (
    Json,
    JsonObject,
    Positive,
    Seconds,
    StrictModel,
    String,
    validate,
)
from outlast.io.read.numbers import parse_count
from outlast.io.read.yaml_files import Unquoted, YamlDocument, as_json, read_yaml
from outlast.llm.prompt.messages import digest

Kind = Literal["filter", "proxy", "agent"]
SUFFIXES = (".yaml", ".yml")
SCRIPT_SUFFIXES = (
    ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".sh", ".bash", ".zsh", ".ps1",
    ".rb", ".pl", ".php", ".lua", ".go", ".rs", ".java", ".kt", ".kts", ".scala", ".clj", ".cs",
    ".fsx", ".swift", ".dart", ".ex", ".exs", ".hs", ".jl", ".r", ".jq", ".awk",
)  # fmt: skip
"""The endings of programs' source files, other than Python's."""
_COMMON_PLACEHOLDERS = ("upstream", "upstream_host", "model", "window", "home", "folder")
_BUILT_IN_PLACEHOLDERS: dict[Kind, tuple[str, ...]] = {
    "filter": _COMMON_PLACEHOLDERS,
    "proxy": (*_COMMON_PLACEHOLDERS, "port"),
    "agent": _COMMON_PLACEHOLDERS,
}
"""The names that Outlast fills in for each kind of program, besides the file's own settings."""
_AGENT_KEYS = (
    "version", "install", "model", "window_setting", "driver", "prompt", "done", "resume", "tools",
    "summary_tokens", "summary_format", "summary_calls", "side_calls",
)  # fmt: skip
_KEYS_OF_ONE_KIND: dict[str, Kind] = {
    **dict.fromkeys(_AGENT_KEYS, "agent"),
    "carry": "filter",
    "api": "proxy",
    "path": "proxy",
    "headers": "proxy",
    "ready": "proxy",
    "stream": "proxy",
}
_KEYS_WITH_PLACEHOLDERS = ("command", "env", "files", "path", "headers", "version", "resume")


def _command_list(value: object) -> object:
    if isinstance(value, str):
        raise ValueError("no shell reads the command, so write it as a list: [node, filter.mjs]")
    return value


def _setting_default(value: object) -> object:
    """Return a setting's default with its type, which is a number for 100k or 100,000 too."""
    if isinstance(value, dict | list):
        raise ValueError("a setting is a number, a text, true or false")
    typed = as_json(value)
    # 5m is five minutes, though a count may be written 5M.
    if isinstance(value, Unquoted) and isinstance(typed, str) and not typed.endswith("m"):
        with suppress(ValueError):
            return parse_count(typed)
    return typed


def _path_in_home(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or not path.parts or path.parts[0] == "~" or ".." in path.parts:
        raise ValueError("give a path within the scratch HOME, such as .config/app.json")
    return name


Command = Annotated[list[String], Field(min_length=1), BeforeValidator(_command_list)]


class ProgramFile(StrictModel):
    """The keys of a program file. docs/programs.md describes them for users."""

    kind: Kind
    description: String = ""
    command: Command
    env: dict[str, String] = Field(default_factory=dict)
    settings: dict[str, Annotated[Any, BeforeValidator(_setting_default)]] = Field(
        default_factory=dict
    )
    """The default of each setting that --arm may change."""
    files: dict[Annotated[str, AfterValidator(_path_in_home)], Json] = Field(default_factory=dict)
    """Configuration files, by their path in the scratch HOME. Data is saved as JSON, or as TOML."""
    timeout: Annotated[Seconds, Field(gt=0)] = 60
    """How long the program may take to start, or to answer."""
    quiet: bool = False
    """Whether what the program prints is shown only if it fails."""

    carry: bool | None = None
    """Whether a filter's answer is its history at the next call."""

    api: Literal["chat", "anthropic", "responses"] = "chat"
    """The API in which a proxy is called."""
    path: String | None = None
    """Where a proxy is called, if not at its API's usual path."""
    headers: dict[str, String] = Field(default_factory=dict)
    """Headers that each call to a proxy carries."""
    ready: String | None = None
    """A path that answers 200 once a proxy has started. Without it, an open port is enough."""
    stream: bool = False
    """Whether a proxy is asked for a stream, which some treat differently."""

    version: Command | None = None
    """The command that prints an agent's version."""
    install: String | None = None
    """The command that installs an agent, which is shown if the agent is missing."""
    model: String | None = None
    """The model that an agent is told it has, if not the provider's."""
    window_setting: String | None = None
    """A setting that, if it is given, takes the place of the trial's window in {{window}}."""
    driver: Literal["lines", "command", "acp"] = "lines"
    """How an agent gets a turn: as a line of JSON, on a new process's stdin, or over ACP."""
    prompt: JsonObject | None = None
    """The line that starts a turn, with {{user}} in it, if not Outlast's own."""
    done: JsonObject = Field(default={"done": True})
    """The keys and values of the line that ends a turn."""
    resume: Command | None = None
    """The command that goes on with an agent's last session."""
    tools: ToolTable | None = None
    """The tools of a coding agent. An agent without them runs the scenario's through Outlast."""
    summary_tokens: Positive | None = None
    """The size of the summaries that the model writes for an agent."""
    summary_format: String = "{{summary}}"
    summary_calls: Pattern | None = None
    """A pattern in the last message of each call by which an agent asks for a summary."""
    side_calls: Pattern | None = None
    """A pattern in the last message of an agent's other calls that are not steps."""


@dataclass(frozen=True, eq=False)
class Program:
    """A program file that has been read and checked."""

    path: Path
    file: ProgramFile
    digest: str
    """A hash of the program file and of the scripts that its command names."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the program file at `path`. Nothing is started."""
        document = read_yaml(path)
        if isinstance(document.data, dict) and not {"kind", "command"} & set(document.data):
            raise InputError(
                f"{path}: this is not a program file, because it has no `kind` and no `command`. "
                "If it is a scenario, name it before the flags. If it is a profile, give it with "
                "--provider."
            )
        file = validate(ProgramFile, document)
        _check_keys(file, document)
        _check_agent_keys(file, document)
        _check_placeholders(file, document)
        contents = [source.read_bytes() for source in (path, *_scripts(file, path.parent))]
        return cls(path.absolute(), file, digest(b"\0".join(contents).replace(b"\r\n", b"\n")))

    @property
    def folder(self) -> Path:
        return self.path.parent

    def values(self, settings: Mapping[str, object]) -> dict[str, object]:
        """Return the placeholders that are known before a start, with `settings` over defaults."""
        values = {**self.file.settings, **settings, "folder": str(self.folder)}
        for name in PLACEHOLDER.findall(" ".join(self.file.command)):
            if name in values and values[name] is None:
                raise InputError(f"the setting {name!r} has no default. Add :{name}=VALUE.")
        return values


def _check_keys(file: ProgramFile, document: YamlDocument) -> None:
    """Refuse a key that does nothing for this kind, and a name that cannot be used."""
    for key, kind in _KEYS_OF_ONE_KIND.items():
        if key in file.model_fields_set and kind != file.kind:
            raise document.error((key,), f"only `kind: {kind}` has `{key}`. Remove it.")
    for name in file.settings:
        if name in _BUILT_IN_PLACEHOLDERS[file.kind]:
            problem = f"Outlast fills in {{{{{name}}}}} itself. Give the setting another name."
            raise document.error(("settings", name), problem)
        if not name.isidentifier() or keyword.iskeyword(name):
            problem = "this cannot name a setting. Use a name such as keep_last."
            raise document.error(("settings", name), problem)
    for name in file.env:
        if not name or "=" in name:
            raise document.error(("env", name), "write each variable as `NAME: value`.")


def _check_agent_keys(file: ProgramFile, document: YamlDocument) -> None:
    """Refuse keys of an agent that cannot work together."""
    if file.driver != "lines":
        if not file.tools:
            problem = "only a coding agent has this driver. Add `tools`, or remove `driver`."
            raise document.error(("driver",), problem)
        for key in sorted({"prompt", "done"} & file.model_fields_set):
            raise document.error((key,), f"only `driver: lines` has `{key}`. Remove it.")
    if file.driver == "command" and not file.resume:
        problem = "each later turn needs a command that goes on with the session. Add `resume`."
        raise document.error(("driver",), problem)
    if file.window_setting and file.window_setting not in file.settings:
        problem = f"this is not in `settings`. {suggest(file.window_setting, file.settings)}"
        raise document.error(("window_setting",), problem)
    if "summary" not in PLACEHOLDER.findall(file.summary_format):
        raise document.error(("summary_format",), "say where the text goes. Add {{summary}}.")


def _check_placeholders(file: ProgramFile, document: YamlDocument) -> None:
    def check(data: Any, start: tuple[str, ...], known: Sequence[str], problem: str) -> None:
        for place, text in _texts(data, start):
            for name in PLACEHOLDER.findall(text):
                if name not in known:
                    raise document.error(place, f"{{{{{name}}}}} {problem}. {suggest(name, known)}")

    common = [*_BUILT_IN_PLACEHOLDERS[file.kind], *file.settings]
    for key in _KEYS_WITH_PLACEHOLDERS:
        check(getattr(file, key), (key,), common, "is not in `settings`")
    unknown = "is not filled in here"
    check(file.prompt, ("prompt",), [*common, "user", "system", "tools"], unknown)
    check(file.summary_format, ("summary_format",), ["summary"], unknown)
    for action, tool in file.tools or ():
        if tool:
            known = ["workspace", *TOOL_PLACEHOLDERS[action], *tool.captures]
            check(tool.model_dump(), ("tools", action), known, unknown)


def _texts(data: Any, place: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Yield each text in JSON data, keys included, with its place."""
    if isinstance(data, str):
        yield place, data
    elif isinstance(data, dict | list):
        for key, inner in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _texts(key, (*place, key))
            yield from _texts(inner, (*place, key))


def _scripts(file: ProgramFile, folder: Path) -> Iterator[Path]:
    """Yield the scripts that the command names. Any other file may be one that it writes."""
    for index, word in enumerate(file.command):
        is_local_command = index == 0 and not word.startswith("/")
        if not (is_local_command or word.lower().endswith((".py", *SCRIPT_SUFFIXES))):
            continue
        path = folder / word.removeprefix("{{folder}}/")
        is_readable = "\0" not in word and os.access(path, os.R_OK) and path.is_file()
        if is_readable and path.stat().st_size <= limits.DOCUMENT_BYTES:
            yield path
