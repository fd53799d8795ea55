import json
import re
from pathlib import Path

import pytest

from outlast.bench.scenario.load import load_scenario
from outlast.llm.prompt.filler import generate
from outlast.logs.importer.importing import import_log
from outlast.logs.importer.workloads import load_workloads
from outlast.logs.sessions.detect import is_log
from support import logs
from support.logs import SOURCE, Call, save
from support.replays import ledger, redaction_errors
from support.traces import tool


def test_import_writes_the_scenario_that_run_would_play(cli):
    path = save("my lög.jsonl", logs.claude_code())
    printed = cli("import", path, "--output", "out/s.yaml")
    assert (printed.code, printed.out) == (0, "")
    assert (
        "5 model calls. Of 3 tool calls, recognised 1 read (0 repeated) and 1 edit" in printed.err
    )
    assert "no price is known for claude-x" in printed.err
    assert load_scenario("out/s.yaml").scenario == import_log(path)
    assert cli("import", path).out == Path("out/s.yaml").read_text()


@pytest.mark.parametrize(("provider", "expires"), [("anthropic", True), ("anthropic-1h", False)])
def test_a_recorded_pause_of_ten_minutes_decides_expiry(provider, expires):
    calls = ledger(save("log.jsonl", logs.claude_code()), "--arm", "prefix", "--provider", provider)
    assert [call["cached_tokens"] == 0 for call in calls] == [True, False, False, expires, False]


@pytest.mark.parametrize(
    "arguments",
    [
        {"tokens": 5},
        {"<<": {"a": 1}},
        {"n": 1, "2": None},
        {"big": 10**30, "tiny": 1e-200, "text": "007", "flag": "true"},
        {"text": "{{turn}} \ud800 \0 \x1b[31m <|endoftext|>\r\n b"},
    ],
)
def test_any_arguments_are_sent_as_they_were_written(cli, arguments):
    call = logs.claude_reply("m", {"type": "tool_use", "name": "t", "input": arguments})
    path = save("log", [logs.claude_user("{{turn}} \x1b[31m"), call])
    printed = cli("import", path)
    Path("s.yaml").write_text(printed.out)
    assert "\x1b" not in printed.out + printed.err
    assert load_scenario("s.yaml").scenario == import_log(path)
    written = import_log(path).turns[0].steps[0].arguments
    assert arguments == (json.loads(written) if isinstance(written, str) else written)


def rereading():
    long, other = generate("a", 1500), generate("b", 1500)
    results = [long, other, long, SOURCE, other]
    commands = ["cat secret/ledger.py"] * 3 + [
        "sed -i s/x/y/ secret/ledger.py",
        "head -7 payroll.py",
    ]
    session = [
        Call(n, 3000 + 1500 * n, 0, f"Remark number {n}.", "Fix the payroll." * (n == 0), *pair)
        for n, pair in enumerate(zip(commands, results, strict=True))
    ]
    return save("acme-payroll.jsonl", logs.codex([*session, Call(9, 9100, 0, "Finished now.")]))


def test_a_redacted_scenario_holds_no_word_of_the_log(cli):
    def words(text):
        return set(re.findall(r"[^\W\d_]{2,}", text))

    printed = cli("import", rereading(), "--redact").out
    body = printed[printed.index("\ntokens:") :]
    keys = words(" ".join(re.findall(r"(\w+):", body)))
    assert words(body) - keys == {"file", "part"}
    assert not words(printed) & {
        "acme",
        "payroll",
        "secret",
        "ledger",
        "Remark",
        "gpt",
        "exec",
        "app",
    }


def test_a_redacted_scenario_costs_the_same_as_only_equal_reads_are_equal():
    path = rereading()
    calls = ledger(path, "--arm", "prefix")
    assert sum(call["reads"] for call in calls) == 4
    errors = redaction_errors(path, ["prefix", "dedupe-reads", "drop-clean-reads:after=1"])
    assert max(map(abs, errors.values())) < 0.02


def test_a_folder_gives_each_log_once(write, logged):
    side = [{**line, "isSidechain": True} for line in logs.claude_code()]
    save("all/a/s/subagents/agent-1.jsonl", side)
    wanted = [save("all/a/s.jsonl", logs.claude_code()), save("all/b.json", logs.atif())]
    save("all/empty.jsonl", [logs.claude_user("never answered")])
    Path("all/picture.png").write_bytes(b"\x89PNG\xff\xfe\0")
    scenarios = [
        write("all/s.yaml", "turns:\n  - {user: a, reply: b}"),
        save("all/s.json", {"turns": []}),
    ]
    assert [Path(each.source) for each in load_workloads(["all"])] == [Path("all/s.yaml"), *wanted]
    assert not any(map(is_log, scenarios))
    printed = logged()
    assert "empty.jsonl: this claude-code log holds no model call" in printed
    assert "picture.png: this is not a log that we know" in printed and "s.yaml" not in printed
    assert "all: 2 sessions." in printed and "Fitted" not in printed


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "log: this is not a log that we know"),
        ("turns: []", "log: this is not a log that we know"),
        ('{\n"messages": [{"role": "user"},, {}]}', "log:2:31: not valid JSON"),
        ("[" * 100_000, "log:1: the JSON nests too deeply"),
        ('[{"role": "user", "content": "hello"}]', "holds no model call"),
        ('{"messages": [{"role": "assistant", "content": "a"}]}\n' * 2, "a whole conversation"),
    ],
    ids=range(6),
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, text, problem):
    Path("log").write_text(text)
    printed = cli("import", "log", "--output", "s.yaml")
    assert (printed.code, printed.err.count("\n")) == (2, 1)
    assert problem in printed.err and not Path("s.yaml").exists()


def test_a_log_is_never_overwritten(cli):
    path = save("log", logs.pi())
    before = path.read_text()
    assert cli("import", path, "--output", path).code == 2
    assert path.read_text() == before


def test_a_redacted_tool_is_as_large_as_the_real_one(cli):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    path = save("log.json", {"messages": messages, "tools": [tool(f"do_{n}") for n in range(10)]})
    cli("import", path, "--redact", "--output", "shared.yaml")
    [full], [redacted] = (ledger(each, "--arm", "prefix") for each in (path, "shared.yaml"))
    assert redacted["prompt_tokens"] == pytest.approx(full["prompt_tokens"], rel=0.02)
