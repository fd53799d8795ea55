"""The folder of stored nights: a run folder for each provider on each night."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from outlast.display.terminal import warn
from outlast.errors import InputError
from outlast.gate.check import unfinished
from outlast.inputs.folders import is_run
from outlast.ledger.folder import Run, read_manifest, read_run
from outlast.ledger.records import Manifest


class StoredNights:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if is_run(folder):
            raise InputError(f"--out {folder}: this is one run. Name a folder to hold many.")
        try:
            inside = sorted(filter(is_run, folder.iterdir())) if folder.exists() else []
        except OSError as error:
            raise InputError(f"--out {folder}: {error.strerror}. Name another.") from None
        self._manifests: dict[Path, Manifest] = {}
        for path in inside:
            try:
                self._manifests[path] = read_manifest(path)
            except InputError as error:
                warn(f"leaving out a stored night: {error}")

    def like(self, tonight: Manifest) -> Iterator[Run]:
        """The earlier nights, newest first, each with just the trials that tonight has too."""
        keys = {start.key for start in tonight.trials}
        by_time = sorted(self._manifests.items(), key=lambda stored: stored[1].created)
        for path, manifest in reversed(by_time):
            if manifest.live and any(start.key in keys for start in manifest.trials):
                try:
                    run = read_run(path)
                except InputError as error:
                    warn(f"leaving out a stored night: {error}")
                    del self._manifests[path]
                    continue
                yield replace(run, trials=[t for t in run.trials if t.start.key in keys])

    def baseline_for(self, tonight: Manifest) -> Run | None:
        """The last such night that ran to its end."""
        return next((r for r in self.like(tonight) if not any(map(unfinished, r.trials))), None)
