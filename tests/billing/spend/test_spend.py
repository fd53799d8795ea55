import csv
import io
import json
import os
from pathlib import Path

import pytest

from outlast.commands.spend import spend
from outlast.errors import InputError
from support import logs, sessions
from support.bills import OPUS, session, turn, usage

BILLS = Path(__file__).parents[2] / "fixtures/bills"
DAY = 86_400


@pytest.fixture(autouse=True)
def _in_a_home_with_no_agents(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in [*os.environ]:
        if name.startswith(("CLAUDE", "CODEX", "OPENCODE", "PI_", "GEMINI", "QWEN", "XDG")):
            monkeypatch.delenv(name)


@pytest.mark.parametrize(
    "case", json.loads((BILLS / "index.json").read_text()), ids=lambda c: c["name"]
)
def test_each_reported_kind_of_wrong_bill(case):
    total, expected = spend(*(BILLS / name for name in case["files"]))["total"], case["expected"]
    assert total["cost"] == pytest.approx(expected["cost"], abs=1e-6)
    assert all(total[key] == expected[key] for key in total.keys() & expected.keys() - {"cost"})


@pytest.mark.parametrize(("hourly", "write"), [(False, 6.25), (True, 10)])
def test_the_split_by_charge(hourly, write):
    calls = [(0, 0, 20_000), (60, 20_000, 1_000), (660, 0, 22_000), (700, 12_000, 11_000)]
    path = session(
        "a.jsonl", *(turn(f"m{at}", at, usage(*used, hourly=hourly)) for at, *used in calls)
    )
    found = spend(path)
    # Ten minutes outlast the five-minute cache alone.
    after_pause, otherwise = (0, 31_000) if hourly else (21_000, 10_000)
    assert found["by_charge"] == pytest.approx(
        {
            "cache_reads": 32_000 * 0.5e-6,
            "new_content": 23_000 * write * 1e-6,
            "rewritten_after_expiry": after_pause * write * 1e-6,
            "rewritten_otherwise": otherwise * write * 1e-6,
            "output": 400 * 25e-6,
            "unsplit": 0,
        }
    )
    assert sum(found["by_charge"].values()) == pytest.approx(found["total"]["cost"])
    assert sum(found["by_content"].values()) == pytest.approx(found["total"]["input_cost"])


@pytest.mark.parametrize(
    ("command", "kind"), [("cat a.py", "file_reads"), ("pytest", "command_output")]
)
def test_content_is_charged_for_each_call_that_carries_it(command, kind):
    asking = turn("m1", 0, usage(0, 10_000), reply=logs.tool_use("t", "Bash", command=command))
    result = logs.claude_result("t", "x" * 340_000, 2)
    later = [logs.claude_reply("m2", "", 3, usage(10_000, 100_000), "claude-opus-4-5")]
    found = spend(session("a.jsonl", asking, [result], later, turn("m3", 9, usage(110_000, 2))))
    assert found["by_content"][kind] == pytest.approx(100_000 * 6.75e-6, rel=0.01)
    assert found["by_content"]["opening_prompt"] == pytest.approx(10_000 * 7.25e-6, rel=0.01)


def test_a_file_of_prices_then_the_logs_cost_then_nothing(write, cli):
    def reply(model, at, cost):
        used = {"input": 1_000_000, "output": 0, "cacheRead": 0, "cacheWrite": 0}
        return logs.pi_message(
            "assistant", "", at, model=model, usage=used | {"cost": {"total": cost}}
        )

    models = [("claude-opus-4-5", 99), ("own", 99), ("recorded", 7), ("nameless", 0)]
    path = logs.save(
        "pi.jsonl", logs.pi_session([reply(m, at, c) for at, (m, c) in enumerate(models)])
    )
    prices = write("prices.yaml", "own: {input: 2, output: 2}")
    found = spend(path, prices=prices)
    assert {each["model"]: (each["cost"], each["unpriced_calls"]) for each in found["models"]} == {
        "recorded": (7, 0),
        "claude-opus-4-5": (5, 0),
        "own": (2, 0),
        "nameless": (0, 1),
    }
    assert (found["by_charge"]["unsplit"], found["total"]["input_cost"]) == (7, 7)
    printed = cli("spend", path, "--prices", prices).out
    assert "$14.00 for 3 of 4 calls" in printed and "nameless (1 call). Give --prices" in printed


def test_a_placeholder_is_estimated_from_the_text_and_marked():
    found = spend(session("a.jsonl", turn("m1", 0, usage(0, 1_000, output=1), reply="x" * 3_400)))
    assert (found["total"]["output_tokens"], found["total"]["estimated_output_calls"]) == (1_000, 1)
    assert found["total"]["cost"] == pytest.approx(1_000 * (6.25 + 25) * 1e-6)


def test_claude_codes_own_bill_prices_a_model_that_is_not_listed():
    def state(cost):
        return [{"type": "cost-state", "startTime": 1, "modelUsage": {"new": {"costUSD": cost}}}]

    first, second, third = (turn(f"m{n}", n * 10, usage(0, 1_000), "new") for n in range(3))
    total = spend(session("a.jsonl", first, state(0.5), second, state(1.25), third))["total"]
    assert (total["cost"], total["unpriced_calls"]) == (1.25, 1)


def test_a_call_counts_once_wherever_it_is_held():
    inner = logs.claude_reply("sub", "Looking.", 5, usage(0, 3_000), "claude-haiku-4-5")
    reported = [{"type": "progress", "data": {"agentId": "a1", "message": inner}}]
    abandoned = turn("gone", 20, usage(1_000, 70))
    again = turn("kept", 30, usage(1_000, 500))
    again[0]["parentUuid"] = "n1"
    main = [turn("m1", 0, usage(0, 1_000)), reported, abandoned, again]
    session("one/s.jsonl", *main, name="s")
    summary = logs.claude_reply("sum", "So far.", 40, usage(1_500, 9), isSidechain=True)
    logs.save("one/s/subagents/agent-acompact-1.jsonl", [summary])
    assert spend("one")["total"]["prompt_tokens"] == 1_000 + 3_000 + 1_070 + 1_500 + 1_509
    logs.save("one/s/subagents/agent-a1.jsonl", [inner | {"isSidechain": True, "agentId": "a1"}])
    session("one/fork.jsonl", *main, turn("new", 50, usage(1_500, 11)))
    found = spend("one", "one/s.jsonl")
    assert (found["total"]["calls"], found["total"]["prompt_tokens"]) == (6, 8_079 + 1_511)


def test_a_streamed_call_that_was_recorded_and_logged_counts_once():
    used = usage(0, 20_000)
    events = [
        {"type": "message_start", "message": {"id": "m1", "model": OPUS, "usage": used}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "."}},
        {"type": "message_stop"},
    ]
    request = {"model": OPUS, "messages": [{"role": "user", "content": "Go on."}]}
    trace = logs.save("trace.jsonl", [{"request": request, "response": events}])
    total = spend(session("a.jsonl", turn("m1", 0, used)), trace)["total"]
    assert (total["calls"], total["cost"]) == (1, pytest.approx(20_000 * 6.25e-6 + 100 * 25e-6))


def test_rows_and_periods(cli):
    session(
        "logs/a.jsonl",
        *(turn(f"m{n}", n * DAY, usage(0, 10**n * 100, 0), reply="") for n in range(3)),
    )
    days = spend("logs", by="day")["days"]
    assert [day["prompt_tokens"] for day in days] == [100, 1_000, 10_000]
    middle = days[1]["day"]
    assert spend("logs", since=middle)["total"]["prompt_tokens"] == 11_000
    assert spend("logs", until=middle)["total"]["prompt_tokens"] == 1_100
    rows = list(
        csv.DictReader(io.StringIO(cli("spend", "logs", "--by", "project", "--format", "csv").out))
    )
    assert [(row["project"], row["calls"]) for row in rows] == [("shop", "3")]
    assert "No call was made in this period" in cli("spend", "logs", "--until", "2020-01-01").out
    with pytest.raises(InputError, match="--since: '01/02/2026' is not a date"):
        spend("logs", since="01/02/2026")


def test_with_no_path_it_looks_where_the_agents_are_told_to_write(cli, monkeypatch):
    printed = cli("spend")
    assert printed.code == 2 and "Looked in ~/.claude/projects," in printed.err
    session("home/.claude/projects/p/ignored.jsonl", turn("m0", 0, usage(0, 1)))
    session("elsewhere/projects/p/a.jsonl", turn("m1", 0, usage(0, 1_000)))
    logs.save("home/.codex/sessions/2026/01/02/rollout.jsonl", logs.codex())
    logs.save("home/.pi/agent/sessions/p/a.jsonl", logs.pi())
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", "elsewhere")
    agents = {row["agent"]: row["prompt_tokens"] for row in spend(by="agent")["agents"]}
    assert (set(agents), agents["claude-code"]) == ({"claude-code", "codex", "pi"}, 1_000)


def test_the_next_steps_look_at_the_same_logs(cli):
    logs.save("home/.claude/projects/p/a.jsonl", sessions.session([600] * 2))
    printed = cli("spend", "--since", "2020-01-01").out.splitlines()
    advise, explain = (line.split()[1:] for line in printed if line.startswith("outlast "))
    assert (advise, explain) == (["advise", "--since", "2020-01-01"], ["explain"])
    assert "Misses: 2." in cli(*explain).out
    assert "explain" not in cli("spend", logs.save("warm.jsonl", sessions.session([10] * 2))).out


def test_what_is_no_log_gets_a_line_and_costs_nothing_else(cli, write):
    Path("empty").mkdir()
    notes = write("logs/notes.txt", "hello")
    for path, said in (
        ("empty", "no log in this folder"),
        (notes, "not a log"),
        ("gone", "no such"),
    ):
        printed = cli("spend", path)
        assert (printed.code, printed.err.count("\n")) == (2, 1) and said in printed.err
    lines = (
        session("logs/a.jsonl", *(turn(f"m{n}", n, usage(0, 10**n)) for n in range(4)))
        .read_bytes()
        .splitlines(True)
    )
    lines[3], lines[4] = lines[3].replace(b"Done", b"\xff"), lines[4].strip()
    Path("logs/a.jsonl").write_bytes(b"".join(lines))
    printed = cli("spend", "logs", "--format", "json")
    assert printed.json["total"]["prompt_tokens"] == 1_101
    assert "not valid JSON in a.jsonl: line 4." in printed.err
    assert [each["path"] for each in printed.json["skipped"]] == ["logs/notes.txt"]


@pytest.mark.parametrize(
    ("form", "escaped"), [("html", "&lt;img"), ("markdown", "&lt;img"), ("csv", "'=")]
)
def test_text_from_a_log_stays_text(cli, form, escaped):
    path = session("a.jsonl", turn("m1", 0, usage(0, 1_000)), name="=<img src=x>")
    printed = cli("spend", path, "--format", form).out
    assert escaped in printed and (form == "csv" or "<img src=x>" not in printed)


@pytest.mark.slow
def test_the_corpus_has_the_totals_of_an_independent_reader(corpus):
    labelled = json.loads((corpus / "corpus/index.json").read_text())
    for entry in (entry for entry in labelled if entry["model_calls"]):
        bill = spend(corpus / "corpus" / entry["file"])
        total = bill["total"]
        counts = [entry["model_calls"], entry["sum_prompt_tokens"], entry["sum_cached_tokens"]]
        assert [total["calls"], total["prompt_tokens"], total["cached_tokens"]] == counts
        if premium := bill["premiums"].get("priority"):
            # The labels are at standard prices. Priority doubles a call's input and its output.
            most_on_output = (total["cost"] - total["input_cost"]) / 2
            on_input = total["input_cost"] - entry["input_cost"]
            assert premium - most_on_output <= on_input <= premium
        else:
            assert total["input_cost"] == pytest.approx(entry["input_cost"] or 0, rel=0.01)


@pytest.mark.parametrize(
    ("agent", "unlogged"),
    [
        ("claude-code", [14]),
        ("codex", []),
        ("opencode", [0]),
        ("qwen-code", []),
        ("gemini-cli", []),
    ],
)
def test_real_agents_logs_hold_what_the_mock_served(corpus, agent, unlogged):
    """Claude Code does not log its summary call, nor OpenCode its call for a title."""
    folder = corpus / "captures" / agent
    truth = [json.loads(line) for line in (folder / "truth.jsonl").read_text().splitlines()]
    served = [call for at, call in enumerate(truth) if at not in unlogged]
    total = spend(logs.unzipped(folder / "log"))["total"]
    assert [total[key] for key in ("calls", "prompt_tokens", "cached_tokens", "output_tokens")] == [
        len(served),
        *(sum(call[key] for call in served) for key in ("n", "hit", "out")),
    ]
