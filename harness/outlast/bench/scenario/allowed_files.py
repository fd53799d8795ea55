"""Which files a scenario may send to an endpoint without --allow-outside-files.

Those are the files in its own folder or the working directory that are not hidden, since `.env`
and `.git/config` hold secrets. A project may itself lie in a hidden folder.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path


def is_outside(file: Path, allowed: Sequence[Path]) -> bool:
    """Whether the file, with links followed, is in none of the allowed folders."""
    return not _below(file, allowed)


def is_hidden(file: Path, allowed: Sequence[Path]) -> bool:
    """Whether the file is in an allowed folder, but it or a link to it has a hidden name there."""
    if not (ways := _below(file, allowed)):
        return False
    if all(any(part.startswith(".") for part in way.parts) for way in ways):
        return True
    return any(
        link.name.startswith(".")
        and not any(folder.resolve().is_relative_to(link.resolve()) for folder in allowed)
        for link in _links(file.absolute())
    )


def _below(file: Path, allowed: Sequence[Path]) -> list[Path]:
    """The file's real path, relative to each allowed folder that holds it."""
    real, folders = file.resolve(), (folder.resolve() for folder in allowed)
    return [real.relative_to(folder) for folder in folders if real.is_relative_to(folder)]


def _links(path: Path) -> Iterator[Path]:
    """Every symbolic link that is followed on the way to an existing file."""
    for step in (path, *path.parents):
        if step.is_symlink():
            yield step
            yield from _links(step.parent.resolve() / step.readlink())
