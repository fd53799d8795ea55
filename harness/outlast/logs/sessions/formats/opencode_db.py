"""Reads every session in OpenCode's SQLite database, which OpenCode may be using."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from outlast.errors import InputError
from outlast.io.read.fields import Record, as_dict, parsed
from outlast.logs.sessions.formats.opencode import log_of
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log

_MAGIC = b"SQLite format 3\0"
_WRITE_AHEAD = b"\x02"
_WRITE_VERSION = slice(18, 19)  # This byte of the header gives the journal mode.
_HEADER_BYTES = 20
_LOCK_TIMEOUT_SECONDS = 2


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
    if "session" not in tables or not tables & {"part", "session_message"}:
        raise InputError(f"{path}: this database is not OpenCode's. Name opencode.db.")
    sessions = {
        row["id"]: dict(row)
        for row in database.execute("select * from session order by time_created")
    }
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
    # While both forms are written, the longer is the whole one.
    log = log_of(
        {**session, "revert": parsed(str(session.get("revert")))},
        flat if len(flat) > len(nested) else nested,
    )
    log.faults += damaged
    return log


def _header(path: Path) -> bytes:
    """Returns the first bytes of a file, or no bytes if it cannot be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_HEADER_BYTES)
    return b""
