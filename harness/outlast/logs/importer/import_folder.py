"""Imports every session in a folder of logs, each as a scenario file of its own."""

import re
from collections.abc import Iterator
from pathlib import Path

from outlast.io.write.terminal import warn
from outlast.llm.prompt.messages import digest, json_bytes
from outlast.llm.providers.price_book import PriceBook
from outlast.logs.importer.importing import as_yaml, imported, replayable, warn_of_skipped
from outlast.logs.importer.redaction import AsWritten, Redacted
from outlast.logs.sessions.discovery import LogFinder
from outlast.logs.sessions.transcript import Log

_ID_LENGTH = 10
_LONGEST_NAME = 60
_UNSAFE_IN_NAME = re.compile(r"[^\w-]+")


def import_sessions(
    path: Path, *, redact: bool = False, prices: Path | None = None
) -> Iterator[tuple[str, str]]:
    """Yield the file name and the text of a scenario for each session under `path`.

    A session gets the same name at each import, and the sessions of two people get different ones.
    So a team can import into one folder again and again. A redacted session's name tells nothing.
    """
    finder = LogFinder([path], repeatable=True)
    book = PriceBook(prices)
    identities: set[str] = set()
    for session in replayable(finder, book):
        identity = _identity(session.log)
        while identity in identities:  # Two sessions may start alike.
            identity = digest(identity.encode())[:_ID_LENGTH]
        identities.add(identity)
        result = imported(session, Redacted() if redact else AsWritten())
        for doubt in result.doubts:
            warn(f"{result.path}: {doubt}")
        name = "session" if redact else _UNSAFE_IN_NAME.sub("-", result.data["name"])
        yield f"{name[:_LONGEST_NAME].strip('-')}-{identity}.yaml", as_yaml(result, redact=redact)
    if not identities:
        raise finder.nothing_found()
    book.warn_of_unused_entries()
    warn_of_skipped(finder)


def _identity(log: Log) -> str:
    """Return a hash that stays the same as a session grows, wherever its file is kept."""
    first = log.main.replies[0]
    # Where a log has neither ids nor times, only its path tells it from another.
    place = "" if first.id or first.time else str(log.path.resolve())
    start = [log.session, first.id, first.time, first.usage.prompt_tokens, place]
    return digest(json_bytes(start))[:_ID_LENGTH]
