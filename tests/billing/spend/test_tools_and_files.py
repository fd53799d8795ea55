"""`--by tool` and `--by file`, on sessions whose every token is known."""

import csv
import io
import json

import pytest

from outlast.commands.spend import spend
from outlast.logs.sessions.tool_names import tool_of
from outlast.logs.sessions.transcript import ToolUse
from support import logs
from support.bills import OPUS, session, usage

READ, WRITE, OUTPUT = 0.5e-6, 6.25e-6, 25e-6
OPENING, ARGUMENTS = 20_000, 100


def step(name, at, used, tool, tokens, **arguments):
    """A reply of 100 tokens that calls a tool, whose result then has `tokens` more."""
    call = logs.tool_use(name, tool, **arguments, pad="")
    call["input"]["pad"] = "x" * (102 - len(json.dumps(call["input"], separators=(",", ":"))))
    return [
        logs.claude_reply(name, call, at, used, OPUS),
        logs.claude_result(name, "y" * round(tokens * 3.4), at + 1),
    ]


def last(name, at, used):
    return [logs.claude_reply(name, "Done.", at, used, OPUS)]


def two_tools(*ending):
    """The prompts are 20,000, 30,000 and 35,000 tokens, and then those of `ending`."""
    return [
        [logs.claude_user("Go.")],
        step("m1", 1, usage(0, OPENING), "Read", 9_900, file_path="/home/me/shop/a.py"),
        step("m2", 10, usage(OPENING, 10_000), "mcp__git_hub__get_issue", 4_900),
        last("m3", 20, usage(30_000, 5_000)),
        *ending,
    ]


def costs(*paths, by="tool", **flags):
    return {row[by]: row["cost"] for row in spend(*paths, by=by, **flags)[f"{by}s"]}


def test_a_tool_costs_its_writing_its_sending_and_its_carrying():
    found = spend(session("a.jsonl", *two_tools(last("m4", 30, usage(35_000, 0)))), by="tool")
    read, issue = found["tools"]
    assert read == pytest.approx(
        {
            "tool": "Read",
            "server": None,
            "calls": 1,
            "tokens": 10_000,
            "output_cost": ARGUMENTS * OUTPUT,
            "sending_cost": 10_000 * WRITE,
            "carrying_cost": 2 * 10_000 * READ,
            "input_cost": 10_000 * (WRITE + 2 * READ),
            "cost": 0.075,
            "share": 0.075 / found["total"]["cost"],
        }
    )
    assert issue["cost"] == pytest.approx(ARGUMENTS * OUTPUT + 5_000 * (WRITE + READ))
    assert [(row["server"], row["cost"]) for row in found["servers"]] == [
        ("git_hub", issue["cost"])
    ]
    assert found["explained_share"] == pytest.approx(read["share"] + issue["share"])


def test_a_miss_carries_a_result_at_the_write_rate():
    path = session("a.jsonl", *two_tools(last("m4", 4_000, usage(0, 35_000))))
    expected = ARGUMENTS * OUTPUT + 10_000 * (WRITE + READ + WRITE)
    assert costs(path)["Read"] == pytest.approx(expected)
    assert costs(path, by="file") == pytest.approx({"a.py": expected})


@pytest.mark.parametrize("keeps_the_issue", [False, True])
def test_a_compaction_ends_the_carrying_of_all_that_it_does_not_keep(keeps_the_issue):
    kept = {"preservedSegment": {"headUuid": "n3"}} if keeps_the_issue else {}
    compaction = [
        {"type": "system", "subtype": "compact_boundary", "compactMetadata": kept},
        logs.claude_user("Summary.", 40, isCompactSummary=True),
    ]
    after = last("m4", 50, usage(OPENING, 7_000)), last("m5", 60, usage(27_000, 0))
    found = costs(session("a.jsonl", *two_tools(compaction, *after)))
    assert found["Read"] == pytest.approx(ARGUMENTS * OUTPUT + 10_000 * (WRITE + READ))
    carried = 5_000 * (WRITE + READ) * keeps_the_issue
    expected = ARGUMENTS * OUTPUT + 5_000 * WRITE + carried
    assert found["mcp__git_hub__get_issue"] == pytest.approx(expected, rel=1e-3)


def test_a_sub_agents_read_is_carried_only_in_its_own_context():
    agent = [
        logs.claude_user("Look.", 2),
        *step("s1", 3, usage(0, 5_000), "Read", 1_900, file_path="/home/me/shop/a.py"),
        *last("s2", 5, usage(5_000, 2_000)),
    ]
    session(
        "a/subagents/agent-1.jsonl",
        [line | {"isSidechain": True, "agentId": "1"} for line in agent],
        name="a",
    )
    path = session("a.jsonl", *two_tools(), name="a")
    (row,) = spend(path, by="file")["files"]
    assert (row["file"], row["project"], row["calls"], row["tokens"]) == ("a.py", "shop", 2, 12_000)
    assert row["cost"] == pytest.approx(2 * ARGUMENTS * OUTPUT + 12_000 * WRITE + 10_000 * READ)


def test_a_resumed_copy_adds_only_its_own_carrying():
    first = session("a.jsonl", *two_tools())
    resumed = session("b.jsonl", *two_tools(last("m4", 30, usage(35_000, 0))))
    assert costs(first, resumed) == pytest.approx(costs(resumed))
    assert spend(first, resumed, by="tool")["tools"][0]["calls"] == 1


def test_a_period_counts_only_the_carrying_within_it():
    path = session("a.jsonl", *two_tools(last("m4", 30, usage(35_000, 0))))
    assert costs(path, since=logs.iso(25))["Read"] == pytest.approx(10_000 * READ)


def test_a_script_that_writes_a_file_does_not_charge_its_output_to_it():
    work = step("m1", 1, usage(0, OPENING), "Bash", 900, command="echo 1 > b.py; pytest")
    path = session("a.jsonl", [logs.claude_user("Go.")], work, last("m2", 9, usage(OPENING, 1_000)))
    assert costs(path, by="file") == pytest.approx({"b.py": ARGUMENTS * (OUTPUT + WRITE)})


@pytest.mark.parametrize(
    ("agent", "name", "arguments", "server"),
    [
        ("claude-code", "mcp__claude_ai_Linear__get_issue", {}, "claude_ai_Linear"),
        ("claude-code", "Read", {}, ""),
        ("codex", "mcp__docs__search", "{}", "docs"),
        ("codex", "exec_command", "{}", ""),
        ("codex", "exec", "text(await tools.mcp__docs__search({}))", "docs"),
        ("codex", "exec", "await tools.web__run({})", ""),
        ("opencode", "context7_query-docs", {}, "context7"),
        ("opencode", "apply_patch", {}, ""),
        ("gemini-cli", "mcp_github_list_issues", {}, "github"),
        ("gemini-cli", "github__list_issues", {}, "github"),
        ("gemini-cli", "read_file", {}, ""),
        ("cline", "use_mcp_tool", {"server_name": "docs", "tool_name": "search"}, "docs"),
        ("pi", "mcp", {"server": "docs", "tool": "search"}, "docs"),
    ],
)
def test_each_agents_name_for_an_mcp_tool(agent, name, arguments, server):
    assert tool_of(ToolUse(name, arguments), agent).server == server


def test_codex_gives_the_server_as_a_namespace():
    lines = logs.codex()
    for line in lines:
        if line["payload"].get("type") == "function_call":
            line["payload"] |= {"name": "search", "namespace": "mcp__docs__"}
    (row,) = spend(logs.save("a.jsonl", lines), by="tool")["tools"]
    assert (row["tool"], row["server"]) == ("mcp__docs__search", "docs")


@pytest.mark.parametrize(("by", "name"), [("tool", "Read"), ("file", "a.py")])
def test_every_format_has_the_rows(by, name, monkeypatch):
    monkeypatch.setattr("outlast.io.write.page._vega_script", str)
    result = spend.result(session("a.jsonl", *two_tools()), by=by)
    assert next(csv.DictReader(io.StringIO(result.render("csv"))))[by] == name
    for format in ("table", "markdown", "html"):
        assert f"The most expensive {by} is {name}, at $0.07" in result.render(format).replace(
            "\\", ""
        )
    assert result.private
