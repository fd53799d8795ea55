"""Finds the scenario, profile or arm that uses a given file.

Nothing in a scenario's included text, or in a script with an unusual name, shows that it is an
input. Only the file that refers to it does. This module reads such files, and runs none of them.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from outlast.bench.external.program_file import SUFFIXES
from outlast.bench.plugins.arm_source import ArmSource, module_file
from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.read.fields import at
from outlast.io.read.folders import RUN_MANIFEST, is_run, member
from outlast.io.read.json_files import read_json
from outlast.io.read.paths import expand_home
from outlast.io.read.text import read_text
from outlast.io.read.yaml_files import read_yaml

# A larger YAML file, such as an imported log, is parsed only if it has the file's name in it.
_QUICK_TO_PARSE = 50_000
_FLAG_SEPARATOR = re.compile(r"[:,=+]")
_WORD = re.compile(r"""[^\s"'`=,;:()<>|&]+""")
_QUOTED = re.compile(r"""(?=["']([^"'\n]+)["'])""")
_COMMENT_LINE = re.compile(r"^\s*(#|//).*", re.MULTILINE)
_PROGRAM_KEYS = ("command", "version", "resume", "env", "settings", "files")


def user_of(target: Path, arguments: Iterable[str]) -> str | None:
    """Return the argument or the file that refers to `target`, or None if none is found.

    It looks at what the command's arguments name, and at the YAML files that lie near `target`.
    """
    candidates = list(_yaml_files_near(target))
    values: list[str] = []
    for argument in arguments:
        values += _FLAG_SEPARATOR.split(argument.partition("=")[2])
        for path in _paths_in(argument, Path()):
            if _is_same_file(path, target):
                return argument
            candidates += _definitions_at(path)
    users = (path for path in dict.fromkeys(candidates) if _refers_to(path, target, values))
    return next(map(str, users), None)


def _yaml_files_near(target: Path) -> Iterator[Path]:
    """Yield the YAML files in the working directory, and from there down to the target's folder."""
    folder = Path(os.path.relpath(target.parent))
    above = () if ".." in folder.parts else folder.parents
    for each in (Path(), folder, *above):
        yield from (path for path in sorted(each.glob("*.y*ml")) if path.suffix in SUFFIXES)


def _paths_in(argument: str, folder: Path) -> Iterator[Path]:
    """Yield what exists of the paths in a flag's value, such as `a.yaml+shop.trim:rules=b.txt`."""
    for word in filter(None, dict.fromkeys([argument, *_FLAG_SEPARATOR.split(argument)])):
        with suppress(OSError, ValueError):
            if (path := folder / expand_home(word)).exists():
                yield path
            elif module := module_file(word, folder):
                yield module


def _definitions_at(path: Path) -> Iterator[Path]:
    """Yield the file itself, the YAML files in a folder, or the files that a run was made from."""
    if not path.is_dir():
        yield path
    elif not is_run(path):
        yield from (file for file in path.rglob("*.y*ml") if file.suffix in SUFFIXES)
    else:
        with suppress(InputError):
            settings = at(read_json(member(path, RUN_MANIFEST)), "settings")
            start = path / str(at(settings, "working_directory") or "")
            for text in _texts(settings):
                found = (*_paths_in(text, Path()), *_paths_in(text, start.resolve()))
                yield from filter(Path.is_file, found)


def _refers_to(path: Path, target: Path, values: list[str]) -> bool:
    """Whether the file is `target`, or is an arm, a scenario or a profile that uses `target`.

    `values` are those of NAME=VALUE on the command line, which may be paths from the file's folder.
    """
    if any(_is_same_file(file, target) for file in (path, *_files_named(values, path.parent))):
        return True
    try:
        if path.suffix == ".py":
            source = ArmSource.read(path, [path.absolute().parent, Path.cwd()])
            codes = (code.decode(errors="replace") for _, code in source.files)
            return any(_has_name(_QUOTED.findall(code), target) for code in codes)
        text = read_text(path) if path.suffix != ".jsonl" else ""
        if len(text) > _QUICK_TO_PARSE and target.name not in text:
            return False
        data = read_yaml(path).data if text else None
    except (InputError, OSError, SyntaxError, ValueError):
        return False  # If the command needs this file, it will fail before it writes anything.
    if at(data, "kind") and at(data, "command"):
        return _program_uses(data, path.parent, target)
    names = [*_texts(at(data, "tokens.huggingface"))]
    if at(data, "turns"):
        names += [*_included_names(data), *_texts(at(data, "params"))]
    return any(_is_same_file(file, target) for file in _files_named(names, path.parent))


def _program_uses(program: Any, folder: Path, target: Path) -> bool:
    """Whether a program file names `target`, or names a script that does."""
    texts = [*_texts([program.get(key) for key in _PROGRAM_KEYS])]
    words = [*texts, *_WORD.findall(" ".join(texts))]
    for file in _files_named((word.removeprefix("{{folder}}/") for word in words), folder):
        if _is_same_file(file, target):
            return True
        with suppress(InputError):
            code = _COMMENT_LINE.sub("", read_text(file, limits.MEGABYTE))
            if _has_name([*_WORD.findall(code), *_QUOTED.findall(code)], target):
                return True
    return False


def _included_names(data: Any) -> Iterator[str]:
    """Yield the PATH of each {file: PATH} in a scenario. Tool arguments include nothing."""
    if isinstance(data, list):
        for inner in data:
            yield from _included_names(inner)
    elif isinstance(data, dict):
        for key, inner in data.items():
            if key == "file" and isinstance(inner, str):
                yield inner
            elif key != "arguments":
                yield from _included_names(inner)


def _files_named(names: Iterable[str], folder: Path) -> Iterator[Path]:
    """Yield the file in `folder` that each name means, if any. A name may be a Windows path."""
    for name in names:
        for spelling in {name, name.replace("\\", "/")}:
            if os.path.isfile(path := folder / expand_home(spelling)):  # noqa: PTH113
                yield path


def _has_name(words: Iterable[str], target: Path) -> bool:
    """Whether a word of some code ends in the target's name. Code may compute the folder."""
    return any(word.rpartition("/")[2] == target.name for word in words)


def _texts(data: Any) -> Iterator[str]:
    """Yield each text among the values of JSON data."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for inner in data.values() if isinstance(data, dict) else data:
            yield from _texts(inner)


def _is_same_file(path: Path, target: Path) -> bool:
    return os.path.realpath(path) == os.path.realpath(target)
