"""What every format must give, then each format's own traps."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.errors import InputError
from outlast.importer.importing import import_as_yaml, import_log
from outlast.logs.detect import is_log, read_log
from outlast.logs.transcript import Compacted, ModelCall
from outlast.scenario.load import load_scenario
from support import logs
from support.logs import SOURCE, WRITERS, chained, save

every_format = pytest.mark.parametrize("name", WRITERS)


def story(transcript):
    """Each event as a short text."""

    def told(event):
        if isinstance(event, ModelCall):
            return f"<{event.text}" + "".join(f"[{call.result}]" for call in event.calls)
        return f"~{event.text}+{event.kept}" if isinstance(event, Compacted) else f">{event.text}"

    return [told(event) for event in transcript.events]


def read(content):
    return read_log(save("log", content))


@every_format
def test_one_session_reads_alike_in_every_format(name):
    scenario = import_log(save("anything.txt", WRITERS[name]()))
    first, second = scenario.turns
    assert scenario.imported_from == name
    assert [turn.user[0].text for turn in scenario.turns] == ["Why is the área wrong?", "Test it."]
    assert [turn.reply.text for turn in scenario.turns] == ["It added the sides.", "It passes."]
    looking, mending = first.steps
    assert (looking.say.text, looking.read, looking.output.text) == (
        "Looking.",
        ("shapes.py",),
        SOURCE,
    )
    assert (mending.edit, second.steps[0].read, second.steps[0].edit) == (("shapes.py",), (), ())
    if name != "openai-messages":
        calls = [looking, mending, first, second.steps[0], second]
        recorded = [(c.recorded.prompt_tokens, c.recorded.cached_tokens) for c in calls]
        assert recorded == [(call.prompt, call.cached) for call in logs.SESSION]
        assert [call.recorded.output_tokens for call in calls] == [30] * 5
        assert [mending.idle, first.reply_idle, second.idle, second.reply_idle] == [5, 4, 600, 3]


@every_format
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_saved_on_windows_is_the_same_log(name, encoding):
    path = save("log", WRITERS[name]())
    expected = import_log(path)
    path.write_bytes(("\n" + path.read_text()).replace("\n", "\r\n").encode(encoding))
    assert import_log(path) == expected


@every_format
def test_an_unfinished_log_gives_its_whole_records(name, logged):
    path = save("log", WRITERS[name]())
    text = path.read_text()
    path.write_text(text[: text.index("It passes.") + 4])
    scenario = import_log(path)
    assert scenario.turns[-1].interrupted and len(scenario.turns[-1].steps) == 1
    assert "unfinished" in logged()


def test_a_document_in_a_fence_is_whole_and_one_with_a_gap_is_refused():
    path = save("log", logs.atif())
    text, expected = path.read_text(), import_log(path)
    path.write_text(f"```json\n{text}\n```\n")
    assert import_log(path) == expected
    path.write_text(text.replace('"Test it."', '"Test" it'))
    with pytest.raises(InputError, match="not valid JSON"):
        import_log(path)


@settings(max_examples=40)
@given(st.integers(1000, 2000))
def test_a_document_cut_anywhere_gives_a_start_of_the_whole(length):
    path = save("log", logs.atif())
    whole = story(read_log(path).main)
    path.write_text(path.read_text()[:length])
    start = story(read_log(path).main)
    assert start == whole[: len(start)]


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*path, key))


ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    1e308,
    10**30,
    "",
    "12",
    "\ud800\0\x1b",
    [],
    [[]],
    [{}],
    {},
    {"a": {}},
]


@every_format
@settings(max_examples=20)
@given(data=st.data())
def test_odd_values_give_a_scenario_that_loads_or_a_plain_error(name, data):
    content = json.loads(json.dumps(WRITERS[name]()))
    for _ in range(data.draw(st.integers(1, 4))):
        *parents, key = data.draw(st.sampled_from(list(places(content))[1:]))
        holder = content
        for parent in parents:
            holder = holder[parent]
        holder[key] = json.loads(json.dumps(data.draw(st.sampled_from(ODD))))
    path = save("log", content)
    try:
        written = import_as_yaml(path)
    except InputError as error:
        assert str(error).startswith("log")
        return
    path.write_text(written)
    assert load_scenario(path).scenario.turns and not is_log(path)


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


def test_pi_branches_compaction_and_entries_that_are_no_calls():
    said, used = logs.pi_message, {"input": 50, "output": 5}
    entries = [
        said("user", "one"),
        said("assistant", "1", usage=used, responseId="r"),
        said("assistant", "1", usage=used),
        {**said("user", "two"), "id": "two"},
        said("assistant", "abandoned"),
        {**said("assistant", "2"), "parentId": "two"},
        {"type": "compaction", "summary": "so far", "firstKeptEntryId": "two"},
        {"type": "custom", "data": "unseen"},
        {"type": "custom_message", "content": "seen"},
        said("assistant", "status", model="gateway-injected"),
        said("assistant", [], stopReason="error"),
        said("assistant", "3"),
    ]
    log = read(logs.pi_session(entries))
    assert story(log.main) == [">one", "<1", ">two", "<2", "~so far+1", ">seen", ">status", "<3"]
    assert (log.abandoned, log.repeated) == (1, 1)


def test_opencode_banner_steps_pruning_and_compaction():
    said = logs.opencode_message
    state = {"status": "completed", "output": "old", "time": {"compacted": 1}}
    tokens = {"total": 135, "input": 100, "output": 5, "reasoning": 30}
    steps = [{"type": "tool", "state": state}, {"type": "step-finish", "tokens": tokens}]
    messages = [
        said("user", "one", {"type": "text", "text": "unsent", "ignored": True}),
        said("assistant", *steps, "1", {"type": "step-finish"}),
        *(said("user", "two", id="two"), said("assistant", "2")),
        said("user", {"type": "compaction", "tail_start_id": "two"}),
        said("assistant", "so far", summary=True),
        said("assistant", error={"name": "APIError"}),
        said("assistant", "3"),
    ]
    path = save("export", {"info": {}, "messages": messages})
    path.write_text(f"Exporting session: ses_1\n{path.read_text()}")
    log = read_log(path)
    assert story(log.main) == [">one", "<[old]", "<1", ">two", "<2", "~so far+1", "<3"]
    assert log.main.replies[0].usage.output_tokens == 35
    assert "cleared old tool results" in log.warnings[0]


def step(source, message, *results, **more):
    return {"source": source, "message": message, "observation": {"results": results}, **more}


def test_atif_restated_prompts_unpaired_results_and_boundaries():
    calls = [{"tool_call_id": name, "function_name": "f"} for name in "ab"]
    opening = [step("system", "rules"), step("user", "task")]
    steps = [
        *opening,
        step("agent", "", {"content": "A"}, {"content": "B"}, tool_calls=calls),
        *opening,
        step("agent", "no model", llm_call_count=0),
        step(
            "system",
            "",
            {"content": "so far"},
            extra={"context_management": {"boundary": "replace"}},
        ),
        step("agent", "done"),
    ]
    log = read(logs.atif_document(steps))
    assert log.main.system == ["rules"]
    assert story(log.main) == [">task", "<[A][B\n\nno model]", "~so far+0", "<done"]


def test_atif_follows_references_but_only_within_its_folder():
    def agent(text):
        return logs.atif_document([step("user", "sub"), step("agent", text)])

    copied = step("user", "hand-over", is_copied_context=True)
    sequel = logs.atif_document([copied, step("agent", "2")], continued_trajectory_ref="main.json")
    (
        save("logs/next.json", sequel),
        save("logs/sub.json", agent("filed")),
        save("secret.json", agent("secret")),
    )
    references = [{"trajectory_path": name} for name in ("sub.json", "../secret.json")]
    steps = [step("user", "go"), step("agent", "1", {"subagent_trajectory_ref": references})]
    links = {"continued_trajectory_ref": "next.json", "subagent_trajectories": [agent("embedded")]}
    log = read_log(save("logs/main.json", logs.atif_document(steps, **links)))
    assert story(log.main) == [">go", "<1", "~hand-over+0", "<2"]
    assert [agent.replies[0].text for agent in log.agents] == ["embedded", "filed"]
    assert "../secret.json" in log.warnings[0]


@pytest.mark.parametrize("fence", ["bash", "mswea_bash_command"])
def test_fenced_commands_become_steps_of_one_turn(fence):
    messages = [
        {"role": "user", "content": "task"},
        {"role": "assistant", "content": f"THOUGHT: look\n\n```{fence}\ncat a.py\n```"},
        {"role": "user", "content": "<returncode>0</returncode>", "extra": {"raw_output": "twice"}},
        {"role": "assistant", "content": "done"},
    ]
    path = save("old.traj.json", {})
    path.write_text(json.dumps(messages, indent=1))
    (turn,) = import_log(path).turns
    (looking,) = turn.steps
    assert (looking.say.text, looking.read) == ("THOUGHT: look", ("a.py",))
    assert looking.output.text == "<returncode>0</returncode>"


def test_messages_in_any_order_make_turns():
    roles = ["assistant", "user", "user", "assistant", "assistant", "user"]
    path = save("log", [{"role": role, "content": str(n)} for n, role in enumerate(roles)])
    turns = [([said.text for said in t.user], t.reply.text) for t in import_log(path).turns]
    assert turns == [([], "0"), (["1", "2"], "3"), ([], "4")]


def test_a_retry_in_a_trace_is_no_call():
    lines = logs.trace()
    refused = {**lines[2], "status": 429, "response": {"error": {"message": "slow down"}}}
    assert story(read([*lines[:2], refused, *lines[2:]]).main) == story(read(lines).main)


def test_a_trace_shows_a_compaction_as_a_shorter_history():
    requests = [line["request"] for line in logs.trace()]
    del requests[4]["messages"][1:6]
    requests[4]["messages"][0] = {"role": "user", "content": "So far: the area is mended."}
    summary = read(requests).main.events[-2]
    assert isinstance(summary, Compacted)
    assert summary.text.startswith("So far") and summary.text.endswith("1 passed")


def test_a_trace_of_bare_requests_with_a_title_request_and_a_rewrite():
    requests = [line["request"] for line in logs.trace()]
    for request in requests[3:]:
        request["messages"][2] = {**request["messages"][2], "content": "[pruned]"}
    title = {
        "messages": [{"role": "system", "content": "Name it."}, {"role": "user", "content": "?"}]
    }
    log = read([title, *requests])
    assert story(log.main)[1:] == [
        *(f"<Looking.[{SOURCE}]", "<Mending.[done]", "<It added the sides."),
        *(">Test it.", "<Checking.[1 passed]", "<"),
    ]
    assert [story(agent) for agent in log.agents] == [[">?", "<"]]
    assert "changed what it had sent" in log.warnings[0]
