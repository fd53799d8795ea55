"""Refuses an --output that would replace a log, a scenario or anything else that Outlast reads.

The file's content decides, because the shell can turn any file into the value of --output, as in
`--output logs/*.jsonl`. A report or other text may be replaced, unless an input refers to it. Each
`_kind_...` function returns what the file is, in words for the error message, or None if it may be
replaced.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.read.fields import parsed
from outlast.io.read.folders import COMPRESSED, is_recording, is_run
from outlast.io.read.paths import expand_home
from outlast.io.write.saving import is_stream

# These are the files of a run folder and of a recording.
_STORED_FILES = (
    *("run.json", "usage.jsonl", "trials.jsonl", "trace.jsonl"),
    *("recording.json", "requests.jsonl", "responses.jsonl"),
)
# A report escapes control characters, while gzip and SQLite files start with them. The second
# alternative is the start of a Zstandard file, decoded as text.
_BINARY = re.compile("[\x00-\x06\x1f]|^\\(\ufffd/\ufffd")
_JSON_LINE = re.compile(r'[\s\[{]*"[^"]*"\s*:|\s*\[?\s*\{\s*("|$)')
_FIRST_LINES = 3
_YAML_KEY = re.compile(r"^([\w./:-]+):(?=\s)", re.MULTILINE)
_YAML_FRAMING = ("#", "---", "```")
_RATE = re.compile(r"\b(input|output):\s*\$?[\d.]")


def refuse_to_replace(output: Path, arguments: Iterable[object] = ()) -> None:
    """Raise if writing to `output` would destroy a file that is no report.

    `arguments` are the command's other values, any of which may name an input.
    """
    if is_stream(output):
        return
    texts = [value for value in arguments if isinstance(value, str)]
    input_paths = {_real_path(expand_home(text)) for text in texts}
    if _real_path(output) in input_paths and os.access(output, os.F_OK):
        raise InputError(
            f"--output {output}: this is an input, and would be overwritten. Choose another file."
        )
    kind = _kind_by_name(output, input_paths) or _kind_by_content(output)
    if kind := kind or _kind_by_use(output, texts):
        raise InputError(
            f"--output {output}: this is {kind}, and would be lost. Choose another file."
        )


def refuse_to_replace_prompt(output: Path, folder: str) -> None:
    """Raise if `output` is a file in a folder of prompts, where any text at all is an input."""
    prompts = _real_path(expand_home(folder))
    is_inside = _real_path(output.parent).is_relative_to(prompts)
    if is_inside and _size(output) and not (is_run(prompts) or is_recording(prompts)):
        raise InputError(
            f"--output {output}: this is one of the prompts in {folder}, and would be lost. "
            "Choose a file outside that folder."
        )


def _kind_by_use(output: Path, arguments: Iterable[str]) -> str | None:
    if not _size(output):
        return None
    from outlast.billing.advise.agent_settings import AGENTS
    from outlast.commands.common.references import user_of

    settings_files = (file for agent in AGENTS.values() for file in agent.files())
    if _real_path(output) in map(_real_path, settings_files):
        return "an agent's own file of settings"
    user = user_of(output, arguments)
    return f"an input of {user}" if user else None


def _kind_by_name(output: Path, input_paths: set[Path]) -> str | None:
    from outlast.bench.external.program_file import SCRIPT_SUFFIXES

    for path in (output, _real_path(output)):
        name = path.stem if path.suffix in COMPRESSED else path.name
        folder = path.parent
        if name in _STORED_FILES and (
            is_run(folder) or is_recording(folder) or folder in input_paths
        ):
            return "an input of other commands, as part of a run or a recording"
        if path.suffix.lower() == ".py" and _size(path):
            return "Python code, such as an arm"
        if path.suffix.lower() in SCRIPT_SUFFIXES and _size(path):
            return "code, such as a filter"
    return None


def _real_path(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _size(path: Path) -> int:
    return path.stat().st_size if os.access(path, os.F_OK) else 0


def _kind_by_content(path: Path) -> str | None:
    size = _size(path)
    if not size:
        return None
    if size > limits.DOCUMENT_BYTES:
        return "a file that is too large to be a report"
    try:
        content = path.read_bytes()
    except OSError:
        return "a file that cannot be read"
    text = content.decode(json.detect_encoding(content), "replace")
    if _BINARY.search(text):
        return "a compressed or binary file, such as a log"
    if text.startswith("#!"):
        return "code, such as a filter"
    lines = [line for line in text.split("\n") if line.strip()]
    data = parsed(text)
    if isinstance(data, dict) and "previous_call" in data:
        return None  # This is the JSON of `show`, which holds a request as a trace does.
    from outlast.logs.sessions.detect import is_log

    if is_log(path):
        return "a log or a trace"
    is_one_json_line = len(lines) == 1 and path.suffix == ".jsonl"
    if not isinstance(data, str) and not is_one_json_line:
        return _kind_by_entries(data)
    if kind := _kind_of_yaml(path, text, lines):
        return kind
    if any(map(_JSON_LINE.match, lines[:_FIRST_LINES])) or "".join(lines[-1:]).startswith('{"'):
        return "JSON Lines or damaged JSON, such as a log"
    return None


def _kind_of_yaml(path: Path, text: str, lines: list[str]) -> str | None:
    from outlast.io.read.yaml_files import read_yaml

    try:
        return _kind_by_entries(read_yaml(path).data)
    except InputError:
        # A file with a mistake in it is still somebody's work.
        first = next((line for line in lines if not line.startswith(_YAML_FRAMING)), "")
        if not _YAML_KEY.match(f"{first}\n"):
            return None
        rates = "a file of prices" if _RATE.search(text) else None
        return _kind_by_entries({key: [] for key in _YAML_KEY.findall(text)}) or rates


def _kind_by_entries(data: Any) -> str | None:
    """Return the kind of file that has these top-level entries, if it is one to protect."""
    from outlast.bench.external.program_file import ProgramFile
    from outlast.bench.scenario.schema import Scenario
    from outlast.llm.providers.profile import Provider

    if not (isinstance(data, dict) and data):
        return None
    if {"kind", "command"} & set(data) and _has_mostly_keys_of(data, ProgramFile.model_fields):
        return "a program file"
    if _has_mostly_keys_of(data, Provider.model_fields):
        return "a profile" if "turns" not in data else "a scenario"
    if isinstance(data.get("turns"), list) or _has_mostly_keys_of(data, Scenario.model_fields):
        return "a scenario"
    if all(isinstance(rates, dict) and {"input", "output"} & set(rates) for rates in data.values()):
        return "a file of prices"
    return "a run's summary" if {"prefix_hash", "system_prompt_hash"} & set(data) else None


def _has_mostly_keys_of(data: Mapping[str, Any], known: Iterable[str]) -> bool:
    """Whether at least half of the keys are known, so that a misspelt key changes nothing."""
    keys = set(data) - {"format"}
    return bool(keys) and 2 * len(keys.intersection(known)) >= len(keys)
