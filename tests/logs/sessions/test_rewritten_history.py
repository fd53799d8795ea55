"""What an agent writes into its own history is neither a call nor a message of the user's."""

import json
import sqlite3
from contextlib import closing

import pytest

import outlast
from outlast.logs.sessions.detect import read_logs
from outlast.logs.sessions.transcript import LoggedCompaction
from support import logs
from support.bills import session, turn, usage

REMINDER = "<system-reminder>\nThe date has changed.\n</system-reminder>"
SNAPSHOT = "<state_snapshot>All is well.</state_snapshot>"
FORGETFUL_ARM = """
from outlast import Arm, User

class Forgetful(Arm):
    def __call__(self, context, env):
        return context.remove(old for old in context.of(User) if old.turn != env.turn)
"""


def test_system_reminders_are_sent_but_are_not_the_users_messages(write):
    def with_reminders(number):
        said = f"{REMINDER} Task {number}. {REMINDER}"
        injected = [
            logs.claude_user(f"{REMINDER}\n{REMINDER}"),
            logs.claude_user("A.", isMeta=True),
        ]
        return injected + turn(f"m{number}", number, usage(0, 2_000 + 200 * number), said=said)

    path = session("a.jsonl", *map(with_reminders, range(4)))
    [log] = read_logs(path)
    assert [event.injected for event in log.main.events[:3]] == [True, True, False]
    [trial] = outlast.run(path, arm=str(write("forgetful.py", FORGETFUL_ARM)))["trials"]
    assert trial["forgotten"] == 3


def gemini(name, kind, said, prompt=None):
    tokens = prompt and {"input": prompt, "output": 20, "total": prompt + 20}
    return {"id": name, "type": kind, "content": [{"text": said}], "tokens": tokens}


OLD = [gemini("u1", "user", "One."), gemini("g1", "gemini", "A.", 900)]
NEWER = [gemini("u2", "user", "Two."), gemini("g2", "gemini", "B.", 950)]
COPIES = [gemini("u2c", "user", "Two."), gemini("g2c", "gemini", "B.")]
HEAD = [gemini("s1", "user", SNAPSHOT), gemini("s2", "gemini", "Got it.")]


@pytest.mark.parametrize(
    "compression",
    [
        [*HEAD, *COPIES, {"$patch": {"removeIds": ["u1", "g1", "u2", "g2"]}}],
        [*HEAD, {"$patch": {"removeIds": ["u1", "g1"], "orderIds": ["s1", "s2", "u2", "g2"]}}],
        [{"$set": {"messages": [*HEAD, *COPIES]}}],
    ],
)
def test_geminis_compression_keeps_the_newest_messages_and_adds_no_call(compression):
    last = [gemini("u3", "user", "Three."), gemini("g3", "gemini", "C.", 500)]
    header = {"sessionId": "s", "projectHash": "h"}
    [log] = read_logs(logs.save("a.jsonl", [header, *OLD, *NEWER, *compression, *last]))
    texts = ["One.", "A.", "Two.", "B.", f"{SNAPSHOT}\n\nGot it.", "Three.", "C."]
    assert [event.text for event in log.main.events] == texts
    assert isinstance(log.main.events[4], LoggedCompaction)
    assert log.main.events[4].kept == 1


@pytest.mark.parametrize("migrated", [[], ["old"], ["renamed"]])
def test_an_opencode_session_that_went_on_after_an_upgrade_is_whole(migrated):
    def reply(created, prompt):
        tokens = {"input": prompt, "output": 100, "reasoning": 20, "total": prompt + 120}
        said = [{"type": "text", "text": "So."}]
        return json.dumps(
            {"role": "assistant", "time": {"created": created}, "tokens": tokens, "content": said}
        )

    old, new = reply(1_790_000_000_000, 1_000), reply(1_790_000_900_000, 2_000)
    with closing(sqlite3.connect("opencode.db", isolation_level=None)) as database:
        database.executescript(f"""
            create table session as select 's' id, 1 time_created;
            create table session_v2 as select * from session;
            create table message as select 'old' id, 's' session_id, 1 time_created, '{old}' data;
            create table part as select 1 id, 'old' message_id, 's' session_id,
                '{{"type": "text"}}' data;
            create table session_message (id, session_id, type, seq, data);
        """)
        rows = [*((name, 0, old) for name in migrated), ("new", 1, new)]
        database.executemany("insert into session_message values (?, 's', 'assistant', ?, ?)", rows)
    total = outlast.spend("opencode.db")["total"]
    assert (total["calls"], total["prompt_tokens"], total["output_tokens"]) == (2, 3_000, 240)
