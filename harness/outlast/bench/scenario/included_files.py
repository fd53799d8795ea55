"""Reads the files that a scenario includes, and lists those that need --allow-outside-files.

Without that flag, a scenario may send only the files in its own folder or the working directory
that are not hidden, since `.env` and `.git/config` hold secrets. A project may itself lie in a
hidden folder.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from outlast.bench.scenario.schema import Scenario, TextSource
from outlast.errors import InputError
from outlast.io.read.paths import expand_home
from outlast.io.read.text import read_text
from outlast.io.read.yaml_files import Place, YamlDocument


def include_files(
    scenario: Scenario, document: YamlDocument
) -> tuple[dict[str, str], tuple[str, ...], tuple[str, ...]]:
    """Return the values of a Workload's `included`, `outside` and `hidden`."""
    folder = document.path.parent
    included: dict[str, str] = {}
    outside: list[str] = []
    hidden: list[str] = []
    allowed = (folder, Path())
    for place, name in _file_references(scenario, ()):
        if name in included:
            continue
        try:
            path = folder / expand_home(name)
            if "\\" in name and not path.exists():
                path = folder / expand_home(name.replace("\\", "/"))  # It is a Windows path.
            included[name] = read_text(path)
        except (InputError, OSError, ValueError) as error:
            raise document.error(
                place, f"{error} The path is relative to the scenario's file."
            ) from None
        entry = f"{document.where(place)}: {name}"
        if _is_hidden(path, allowed):
            hidden.append(entry)
        if entry in hidden or _is_outside(path, allowed):
            outside.append(entry)
    return included, tuple(outside), tuple(hidden)


def _file_references(value: object, place: Place) -> Iterator[tuple[Place, str]]:
    """Yield the place and the path of every {file: PATH} within `value`."""
    if isinstance(value, TextSource):
        if value.file is not None:
            yield place, value.file
    elif isinstance(value, BaseModel):
        for name in sorted(value.model_fields_set):
            yield from _file_references(getattr(value, name), (*place, name))
    elif isinstance(value, dict | tuple):
        entries = value if isinstance(value, dict) else dict(enumerate(value))
        for key, inner in entries.items():
            yield from _file_references(inner, (*place, key))


def _is_outside(file: Path, allowed: Sequence[Path]) -> bool:
    """Whether the file, with links followed, is in none of the allowed folders."""
    return not _relative_paths(file, allowed)


def _is_hidden(file: Path, allowed: Sequence[Path]) -> bool:
    """Whether the file is in an allowed folder, but it or a link to it has a hidden name there."""
    relative_paths = _relative_paths(file, allowed)
    if not relative_paths:
        return False
    if all(any(part.startswith(".") for part in path.parts) for path in relative_paths):
        return True
    # A hidden link counts too, unless it only leads to an allowed folder or one above it.
    return any(
        link.name.startswith(".")
        and not any(folder.resolve().is_relative_to(link.resolve()) for folder in allowed)
        for link in _links_followed(file.absolute())
    )


def _relative_paths(file: Path, allowed: Sequence[Path]) -> list[Path]:
    """Return the file's real path, relative to each allowed folder that holds it."""
    real_path = file.resolve()
    folders = (folder.resolve() for folder in allowed)
    return [real_path.relative_to(folder) for folder in folders if real_path.is_relative_to(folder)]


def _links_followed(path: Path) -> Iterator[Path]:
    """Yield every symbolic link that is followed on the way to an existing file."""
    for ancestor in (path, *path.parents):
        if ancestor.is_symlink():
            yield ancestor
            yield from _links_followed(ancestor.parent.resolve() / ancestor.readlink())
