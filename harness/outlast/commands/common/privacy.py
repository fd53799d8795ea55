"""Decides whether a report may quote real prompts, so that only its owner may read the file."""

from os import PathLike
from pathlib import Path

from outlast.io.read.folders import is_run


def is_private(*sources: object) -> bool:
    """Whether any source may hold real prompts. Only a run of scripted scenarios cannot."""
    from outlast.bench.ledger.folder import read_manifest
    from outlast.bench.ledger.writer import holds_private_text

    return any(
        not (isinstance(source, str | PathLike) and is_run(Path(source)))
        or holds_private_text(read_manifest(Path(source)))
        for source in sources
    )
