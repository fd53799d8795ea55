"""The traps in the logs of Claude Code."""

import pytest

from outlast.logs.importer.importing import import_log, read_log
from support import logs
from support.logs import chained, save
from support.stories import read, story


def claude(*lines):
    return chained(lines, "uuid", "parentUuid")


user, result, reply = logs.claude_user, logs.claude_result, logs.claude_reply


def test_claude_code_follows_the_live_branch_but_keeps_parallel_results():
    log = read(
        claude(
            user("go"),
            reply("m1", logs.tool_use("a", "Read", file_path="a")),
            reply("m1", logs.tool_use("b", "Read", file_path="b")),
            result("b", "B"),
            result("a", "A", parentUuid="n1"),
            reply("m2", "read", uuid="fork"),
            user("wrong turn"),
            reply("m3", "wasted"),
            user("right turn", parentUuid="fork"),
            {"type": "progress"},
            {"type": "hologram"},
            reply("m4", "overloaded", model="<synthetic>"),
            reply("m5", "fine"),
            user("/exit", parentUuid=None),
        )
    )
    assert story(log.main) == [">go", "<[A][B]", "<read", ">right turn", "<fine"]
    assert (log.abandoned, log.unknown) == (1, {"hologram": 1})


def test_claude_code_reminders_start_no_turn_and_lines_written_twice_count_once():
    lines = claude(
        user("go"),
        reply("m1", logs.tool_use("a", "Bash", command="ls")),
        result("a", "files"),
        user("skill text", isMeta=True),
        {"type": "attachment", "attachment": {"type": "hook_success", "content": "unseen"}},
        {
            "type": "attachment",
            "attachment": {"type": "file", "content": {"file": {"content": "F"}}},
        },
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "also this"}},
        reply("m2", "ok"),
    )
    expected = [">go", "<[files\n\nskill text\n\nF]", ">also this", "<ok"]
    assert story(read(lines + lines).main) == expected


@pytest.mark.parametrize("kept", [0, 1])
@pytest.mark.parametrize("logical_parent", ["n3", "not-in-this-file"])
def test_claude_code_compaction(kept, logical_parent):
    segment = {"preservedSegment": {"headUuid": "n2", "tailUuid": "n3"}} if kept else {}
    boundary = {"type": "system", "subtype": "compact_boundary", "compactMetadata": segment}
    lines = claude(
        *(user("one"), reply("m1", "1"), user("two"), reply("m2", "2")),
        {**boundary, "parentUuid": None, "logicalParentUuid": logical_parent},
        user("so far", isCompactSummary=True),
        user("three", parentUuid="n3" if kept else "n5"),
        reply("m3", "3"),
    )
    assert story(read(lines).main) == [
        ">one",
        "<1",
        ">two",
        "<2",
        f"~so far+{kept}",
        ">three",
        "<3",
    ]


@pytest.mark.parametrize("place", ["inline", "s/subagents/agent-1.jsonl", "agent-1.jsonl"])
def test_claude_code_sub_agents_stay_apart(place):
    main = claude(
        user("go", sessionId="s"),
        reply("m1", logs.tool_use("a", "Task", prompt="look")),
        result("a", "found", 20),
        reply("m2", "done", 21),
    )
    aside = {"isSidechain": True, "sessionId": "s"}
    side = chained(
        [user("look", 2, **aside), reply("x", "found", 3, **aside)], "uuid", "parentUuid", "x"
    )
    if place == "inline":
        main[2:2] = side
    else:
        assert story(read_log(save(place, side)).main) == [">look", "<found"]
    (turn,) = import_log(save("s.jsonl", main)).turns
    task, agent = turn.steps
    assert (task.tool, task.output.text) == ("Task", "found")
    assert [(t.idle, t.user[0].text, t.reply.text) for t in agent.agent.turns] == [
        (2, "look", "found")
    ]
    assert turn.reply_idle == 18


def test_a_picture_is_not_counted_as_its_base64():
    picture = {"type": "image", "source": {"data": "QUJD" * 100_000}}
    (said, _) = read(claude(user([picture]), reply("m", "a cat"))).main.events
    assert "QUJD" not in said.text and len(said.text) < 3000


def test_responses_without_an_id_are_never_taken_for_those_of_another_file():
    steps = [line for n in range(30) for line in (user("go"), reply(None, f"step {n}"))]
    task = [line | {"isSidechain": True, "agentId": "1"} for line in steps]
    save("s/subagents/agent-1.jsonl", chained(task, "uuid", "parentUuid", "task"))
    log = read_log(save("s.jsonl", claude(*steps)))
    assert [len(transcript.billed) for transcript in log.transcripts] == [30, 30]
