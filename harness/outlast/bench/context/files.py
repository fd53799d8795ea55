"""Tracks which files the model can know from the reads and edits in its prompt."""

from collections import defaultdict
from collections.abc import Mapping

from outlast.bench.context.items import FileEdit, FileRead, Item


class KnownFiles:
    """The reads and edits that a prompt holds.

    A file is known while a read of it, and every edit since that read, is held.
    """

    def __init__(self) -> None:
        self._reads: defaultdict[tuple[str, str | None], dict[FileRead, None]] = defaultdict(dict)
        self._edits: set[tuple[str, int]] = set()
        self._counts: defaultdict[str, dict[int, int]] = defaultdict(dict)
        """How many reads are held of each version of each path."""
        self._versions: Mapping[str, int] = {}
        self._stale = 0

    def add(self, item: Item) -> None:
        if isinstance(item, FileRead):
            self._reads[item.view][item] = None
            self._count(item, +1)
        elif isinstance(item, FileEdit):
            self._edits.update(zip(item.paths, item.versions, strict=True))

    def remove(self, item: Item) -> None:
        if isinstance(item, FileRead):
            del self._reads[item.view][item]
            self._count(item, -1)
        elif isinstance(item, FileEdit):
            self._edits.difference_update(zip(item.paths, item.versions, strict=True))

    def has_copy(self, read: FileRead) -> bool:
        """Whether a held read had the very same result."""
        return any(held.text == read.text for held in reversed(self._reads[read.view]))

    def knows(self, read: FileRead, version: int) -> bool:
        """Whether the part of the file that `read` covers is known as of `version` edits."""
        for held in reversed(self._reads[read.view]):
            if held.text == read.text:
                known_version = max(read.version, held.version)
            elif read.recorded or held.recorded:
                continue  # The edits in a log may not explain why the two texts differ.
            else:
                known_version = held.version
            if all((read.path, edit) in self._edits for edit in range(version, known_version, -1)):
                return True
        return False

    def stale_copies(self, versions: Mapping[str, int]) -> int:
        """Return how many held reads are older than these versions of their files."""
        if versions is not self._versions:
            # Only the paths whose version changed are counted again.
            changed = {path for path, _ in versions.items() ^ self._versions.items()}
            self._stale -= sum(map(self._stale_of, changed))
            self._versions = versions
            self._stale += sum(map(self._stale_of, changed))
        return self._stale

    def _stale_of(self, path: str) -> int:
        current_version = self._versions.get(path, 0)
        return sum(
            count for version, count in self._counts[path].items() if version < current_version
        )

    def _count(self, read: FileRead, change: int) -> None:
        counts = self._counts[read.path]
        counts[read.version] = counts.get(read.version, 0) + change
        if read.version < self._versions.get(read.path, 0):
            self._stale += change
