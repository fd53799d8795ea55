import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from outlast.errors import InputError
from outlast.logs.sessions.detect import read_logs
from outlast.logs.sessions.formats import opencode_db
from support import logs
from support.stories import read, story

PATH = Path("opencode.db")


def database(journal="delete"):
    """The usual session, twice: once as a sub-agent of the other."""
    connection = sqlite3.connect(PATH, isolation_level=None)
    connection.executescript(f"""
        pragma journal_mode = {journal};
        create table session (id, parent_id, directory, time_created);
        create table message (id, session_id, time_created, data);
        create table part (id, message_id, session_id, data);
        insert into session values ('s', null, '/app', 1), ('child', 's', '/app', 2);
    """)
    for session in ("s", "child"):
        for at, message in enumerate(logs.opencode()["messages"]):
            row = (name := f"{session}{at}", session, at, json.dumps(message["info"]))
            connection.execute("insert into message values (?, ?, ?, ?)", row)
            parts = [(n, name, session, json.dumps(x)) for n, x in enumerate(message["parts"])]
            connection.executemany("insert into part values (?, ?, ?, ?)", parts)
    return closing(connection)


def files():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_it_reads_as_the_export_does_and_leaves_no_trace(journal):
    with database(journal):
        pass
    before = files()
    [log] = read_logs(PATH)
    assert files() == before
    assert [*map(story, log.transcripts)] == [story(read(logs.opencode()).main)] * 2


def test_it_sees_what_a_running_opencode_has_committed():
    with database("wal") as running:
        running.execute("begin immediate")
        running.execute("delete from message")
        [log] = read_logs(PATH)
    assert len(log.main.billed) == len(read(logs.opencode()).main.billed)


def test_a_locked_or_damaged_database_says_so(monkeypatch):
    monkeypatch.setattr(opencode_db, "_LOCK_TIMEOUT_SECONDS", 0)
    with database() as running:
        running.execute("update part set data = '{oops' where id = 0 and message_id = 's0'")
        assert [log.faults for log in read_logs(PATH)] == [["left out the damaged part 0."]]
        running.execute("begin exclusive")
        with pytest.raises(InputError, match=r"locked\. Try again"):
            list(read_logs(PATH))
    PATH.write_bytes(PATH.read_bytes()[:150])
    with pytest.raises(InputError, match=r"malformed.* Restore it"):
        list(read_logs(PATH))
