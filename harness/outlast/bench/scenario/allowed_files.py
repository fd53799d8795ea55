"""Decides which files a scenario may send to an endpoint without --allow-outside-files.

Those are the files in its own folder or the working directory that are not hidden, since `.env`
and `.git/config` hold secrets. A project may itself lie in a hidden folder.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path


def is_outside(file: Path, allowed: Sequence[Path]) -> bool:
    """Whether the file, with links followed, is in none of the allowed folders."""
    return not _relative_paths(file, allowed)


def is_hidden(file: Path, allowed: Sequence[Path]) -> bool:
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
    """The file's real path, relative to each allowed folder that holds it."""
    real_path = file.resolve()
    folders = (folder.resolve() for folder in allowed)
    return [real_path.relative_to(folder) for folder in folders if real_path.is_relative_to(folder)]


def _links_followed(path: Path) -> Iterator[Path]:
    """Every symbolic link that is followed on the way to an existing file."""
    for ancestor in (path, *path.parents):
        if ancestor.is_symlink():
            yield ancestor
            yield from _links_followed(ancestor.parent.resolve() / ancestor.readlink())
