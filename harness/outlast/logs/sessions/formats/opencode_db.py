"""OpenCode's SQLite database, which holds every session, and which OpenCode may be using."""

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
_WRITE_AHEAD = b"\x02"  # the 19th byte
_PATIENCE_SECONDS = 2


def is_database(path: Path) -> bool:
    return _header(path).startswith(_MAGIC)


def read(source: LogFile) -> Iterator[Log]:
    path = source.path
    # With no writer about, even a reader would leave a write-ahead log's two files behind.
    at_rest = _header(path)[18:19] == _WRITE_AHEAD and not Path(f"{path.resolve()}-wal").exists()
    address = f"{path.resolve().as_uri()}?{'immutable=1' if at_rest else 'mode=ro'}"
    try:
        with closing(sqlite3.connect(address, _PATIENCE_SECONDS, uri=True)) as database:
            database.row_factory = sqlite3.Row
            yield from _logs(database, path)
    except sqlite3.Error as error:
        is_locked = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
        fix = "Try again when OpenCode is idle" if is_locked else "Restore it from a copy"
        raise InputError(f"{path}: cannot read this database: {error}. {fix}.") from None


def _logs(database: sqlite3.Connection, path: Path) -> Iterator[Log]:
    tables = {row["name"] for row in database.execute("select name from sqlite_master")}
    if "session" not in tables or not tables & {"part", "session_message"}:
        raise InputError(f"{path}: this database is not OpenCode's. Name opencode.db.")
    sessions = {
        row["id"]: dict(row)
        for row in database.execute("select * from session order by time_created")
    }
    children = defaultdict(list)
    for name, session in sessions.items():
        parent = session.get("parent_id")
        children[parent if parent in sessions else None].append(name)
    for root in children[None]:
        log = _log(database, sessions[root], tables)
        family = [*children[root]]
        for name in family:
            child = _log(database, sessions[name], tables)
            log.agents.append(child.main)
            log.unknown += child.unknown
            log.warnings += child.warnings
            log.faults += child.faults
            family += children[name]
        yield log


def _log(database: sqlite3.Connection, session: Record, tables: set[str]) -> Log:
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
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(20)
    return b""
