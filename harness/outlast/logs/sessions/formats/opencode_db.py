"""Reads every session in OpenCode's SQLite database, which OpenCode may be using."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from outlast.errors import InputError
from outlast.io.read.fields import Record, as_dict, as_str, parsed
from outlast.logs.sessions.fields import as_time, count
from outlast.logs.sessions.formats.opencode import log_of
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log

_MAGIC = b"SQLite format 3\0"
_WRITE_AHEAD = b"\x02"
_WRITE_VERSION = slice(18, 19)  # This byte of the header gives the journal mode.
_HEADER_BYTES = 20
_LOCK_TIMEOUT_SECONDS = 2
_SESSION_TABLES = ("session", "session_v2")


def is_database(path: Path) -> bool:
    return _header(path).startswith(_MAGIC)


def read(source: LogFile) -> Iterator[Log]:
    """Yields a log for each top-level session, opening the database read-only."""
    path = source.path
    # With no writer about, even a reader would leave a write-ahead log's two files behind.
    at_rest = (
        _header(path)[_WRITE_VERSION] == _WRITE_AHEAD and not Path(f"{path.resolve()}-wal").exists()
    )
    uri = f"{path.resolve().as_uri()}?{'immutable=1' if at_rest else 'mode=ro'}"
    try:
        with closing(sqlite3.connect(uri, _LOCK_TIMEOUT_SECONDS, uri=True)) as database:
            database.row_factory = sqlite3.Row
            yield from _read_sessions(database, path)
    except sqlite3.Error as error:
        is_locked = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
        fix = "Try again when OpenCode is idle" if is_locked else "Restore it from a copy"
        raise InputError(f"{path}: cannot read this database: {error}. {fix}.") from None


def _read_sessions(database: sqlite3.Connection, path: Path) -> Iterator[Log]:
    """Yields each top-level session, with all its descendants as sub-agents."""
    tables = {row["name"] for row in database.execute("select name from sqlite_master")}
    if not tables.intersection(_SESSION_TABLES) or not tables & {"part", "session_message"}:
        raise InputError(f"{path}: this database is not OpenCode's. Name opencode.db.")
    # An upgraded database has both tables, and may have one session in both.
    rows = [
        dict(row)
        for table in _SESSION_TABLES
        if table in tables
        for row in database.execute(f"select * from {table} order by time_created")
    ]
    sessions = {row["id"]: row for row in rows}
    children = defaultdict(list)
    for session_id, session in sessions.items():
        parent = session.get("parent_id")
        children[parent if parent in sessions else None].append(session_id)
    for root in children[None]:
        log = _read_session(database, sessions[root], tables)
        descendants = [*children[root]]
        for session_id in descendants:
            child = _read_session(database, sessions[session_id], tables)
            log.agents.append(child.main)
            log.unknown += child.unknown
            log.warnings += child.warnings
            log.faults += child.faults
            descendants += children[session_id]
        yield log


def _read_session(database: sqlite3.Connection, session: Record, tables: set[str]) -> Log:
    """Builds the log of one session, and notes any damaged rows as faults."""
    damaged = []

    def rows(table: str, order: str) -> Iterator[Record]:
        query = f"select * from {table} where session_id = ? order by {order}"
        for row in database.execute(query, [session["id"]]).fetchall() if table in tables else ():
            if data := as_dict(parsed(str(row["data"]))):
                yield {**dict(row), **data, "data": None}
            else:
                damaged.append(f"left out the damaged {table} {row['id']}.")

    parts = defaultdict(list)
    for part in rows("part", "id"):
        parts[part["message_id"]].append(part)
    nested = [
        {"info": info, "parts": parts[info["id"]]} for info in rows("message", "time_created, id")
    ]
    flat = list(rows("session_message", "seq"))
    log = log_of({**session, "revert": parsed(str(session.get("revert")))}, _merged(nested, flat))
    log.faults += damaged
    return log


def _merged(nested: list[Record], flat: list[Record]) -> list[Record]:
    """Returns each message of a session once, from the tables of versions 1 and 2.

    Where both hold the same period, the longer is the whole one. A session that was continued
    after an upgrade has its later messages in version 2's table alone.
    """
    if not nested:
        return flat
    old = [message["info"] for message in nested]
    old_ids = {as_str(message.get("id")) for message in old}
    old_prompts = set(filter(None, map(_prompt_counts, old)))
    end = max(map(_created, old))

    def is_later(message: Record) -> bool:
        is_known = as_str(message.get("id")) in old_ids or _prompt_counts(message) in old_prompts
        return _created(message) > end and not is_known

    shared = [message for message in flat if not is_later(message)]
    return [*(shared if len(shared) > len(nested) else nested), *filter(is_later, flat)]


def _created(message: Record) -> float:
    return as_time(as_dict(message, "time").get("created") or message.get("time_created")) or 0


def _prompt_counts(message: Record) -> tuple[int | None, ...]:
    """Returns a reply's fresh, read and written tokens, or nothing if it has none."""
    tokens = as_dict(message, "tokens")
    counts = (tokens.get("input"), *map(as_dict(tokens, "cache").get, ("read", "write")))
    return tuple(map(count, counts)) if any(counts) else ()


def _header(path: Path) -> bytes:
    """Returns the first bytes of a file, or no bytes if it cannot be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_HEADER_BYTES)
    return b""
