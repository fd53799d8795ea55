"""The traps in the logs of Codex."""

import pytest

from support import logs
from support.stories import read, story

message, call, output = logs.codex_message, logs.codex_call, logs.codex_output
usage, line = logs.codex_usage, logs.codex_line


def test_codex_usage_may_come_before_its_items_and_calls_alternate_with_outputs():
    log = read(
        [
            *(message("developer", "rules"), message("user", "go")),
            *(
                usage(100, 100),
                call("a", "ls"),
                output("a", "A"),
                call("b", "pwd"),
                output("b", "B"),
            ),
            *(usage(300, 200), call("c", "ls"), output("c", "C")),
            *(usage(600, 300), message("assistant", "done")),
        ]
    )
    assert (log.main.system, story(log.main)) == (["rules"], [">go", "<[A][B]", "<[C]", "<done"])
    assert [reply.usage.prompt_tokens for reply in log.replies] == [100, 200, 300]


def test_codex_rollback_and_compaction():
    kept = [message("user", "one")["payload"], {"type": "compaction", "encrypted_content": "zz"}]
    log = read(
        [
            *(message("user", "one"), message("assistant", "1")),
            *(message("user", "oops"), message("assistant", "undone")),
            line("event_msg", type="thread_rolled_back", num_turns=1),
            line("compacted", message="", replacement_history=kept),
            *(message("user", "two"), message("assistant", "2")),
        ]
    )
    assert (story(log.main), log.abandoned) == ([">one", "<1", "~one+0", ">two", "<2"], 1)


def test_codex_sub_agent_does_not_repeat_its_parents_calls():
    log = read(
        [
            line("session_meta", 50, source={"subagent": {"thread_spawn": {"depth": 1}}}),
            *(message("user", "old", 50), message("assistant", "copied", 50), usage(100, 100)),
            *(message("user", "task", 50), message("assistant", "own", 54), usage(220, 120)),
        ]
    )
    assert story(log.main) == [">old\n\ncopied\n\ntask", "<own"]


def test_codex_outputs_are_as_the_model_saw_them():
    printed = "Chunk ID: {}\nWall time: 0.{} seconds\nOutput:\n{}".format
    lines = [line("turn_context", truncation_policy={"mode": "bytes", "limit": 100})]
    for n, text in enumerate(["same", "same", "other", "x" * 1000]):
        lines += [call(n, "cat a"), output(n, printed(n, n, text))]
    first, again, other, long = (call.output for call in read(lines).calls)
    assert first == again != other and len(long) < 140


@pytest.mark.parametrize(
    ("folder", "project"),
    [("/src/app", "app"), ("/src/app/.worktrees/4", "app"), (r"C:\puzzles\2025", "2025")],
)
def test_a_project_is_named_after_its_folder_but_not_a_worktrees_number(folder, project):
    log = read([line("session_meta", cwd=folder), message("assistant", "hi"), usage(9, 9)])
    assert log.project == project
