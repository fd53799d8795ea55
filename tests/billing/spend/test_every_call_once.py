"""No billed call is lost, and none is counted twice."""

import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

import outlast
from outlast.logs.sessions.detect import read_logs
from support import logs
from support.bills import OPUS, session, turn, usage

SUMMARY = "x" * 3_400  # This is taken for 1,000 tokens.
LOGGED_COST = (25_000 * 6.25 + 200 * 25) / 1e6


def compacted(at=20, name="a"):
    """Saves a session of two calls, with a compaction between them at this time."""
    boundary = {"type": "system", "subtype": "compact_boundary", "timestamp": logs.iso(at)}
    boundary["compactMetadata"] = {"trigger": "auto", "preTokens": 20_600}
    compaction = [boundary, logs.claude_user(SUMMARY, at, isCompactSummary=True)]
    before, after = turn("m0", 0, usage(0, 20_000)), turn("m1", at + 5, usage(0, 5_000))
    return session(f"{name}.jsonl", before, compaction, after)


def recording(*calls, model=OPUS):
    """Saves a trace of calls, each given as its time and its usage. They have no ids."""
    lines = []
    for at, used in calls:
        request = {"model": model, "messages": [{"role": "user", "content": f"Task {at}."}]}
        lines.append({"time": logs.START + at, "request": request, "response": {"usage": used}})
    return logs.save("recording.jsonl", lines)


def in_order(paths):
    """Returns the total of these logs, which are read in the order given."""
    for age, path in enumerate(paths, 1):
        os.utime(path, (age, age))
    return outlast.spend(*paths)["total"]


@pytest.mark.parametrize(("at", "history_rate"), [(20, 0.5), (2_000, 6.25)])
def test_a_compaction_without_usage_is_estimated_as_a_charge_of_its_own(at, history_rate):
    bill = outlast.spend(compacted(at))
    estimate = (20_000 * history_rate + (600 + 1_400) * 5 + 1_000 * 25) / 1e6
    total = bill["total"]
    assert (total["calls"], total["prompt_tokens"], total["output_tokens"]) == (2, 25_000, 200)
    assert total["input_cost"] == pytest.approx(25_000 * 6.25 / 1e6)
    assert bill["by_charge"]["estimated_compactions"] == pytest.approx(estimate)
    for cost in (total["cost"], sum(bill["by_charge"].values()), bill["sessions"][0]["cost"]):
        assert cost == pytest.approx(LOGGED_COST + estimate)
    assert any("includes an estimate" in note for note in bill["notes"])


def test_a_copied_compaction_is_estimated_once():
    alone = outlast.spend(compacted())["total"]
    assert outlast.spend("a.jsonl", compacted(name="resumed"))["total"] == alone


@pytest.mark.parametrize("order", [1, -1])
def test_a_recorded_compaction_takes_the_place_of_its_estimate(order):
    calls = [(0.1, usage(0, 20_000)), (10, usage(20_000, 2_000)), (25.1, usage(0, 5_000))]
    total = in_order([compacted(), recording(*calls)][::order])
    summary_cost = (20_000 * 0.5 + 2_000 * 6.25 + 100 * 25) / 1e6
    assert (total["calls"], total["cost"]) == (3, pytest.approx(LOGGED_COST + summary_cost))


@pytest.mark.parametrize(
    ("times", "model", "calls"),
    [([14], OPUS, 1), ([14, 20], OPUS, 2), ([3_600], OPUS, 2), ([14], "claude-opus-4-6", 2)],
)
def test_a_recorded_call_stands_for_one_logged_call_of_its_model_and_time(times, model, calls):
    log = session("a.jsonl", turn("m0", 0, usage(0, 20_000)))
    trace = recording(*((at, usage(0, 20_000)) for at in times), model=model)
    assert in_order([log, trace])["calls"] == in_order([trace, log])["calls"] == calls


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["claude-code", "codex", "opencode", "qwen-code"])
def test_a_real_agents_log_and_recording_count_once(corpus, agent):
    shutil.copytree(corpus / "captures" / agent, agent, copy_function=shutil.copyfile)
    for folder in (Path(agent), *Path(agent).rglob("*/")):
        folder.chmod(0o700)
    for path in Path(agent).rglob("*.gz"):
        path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
    index = json.loads((corpus / "captures/index.json").read_text())
    [truth] = [each for each in index if each["name"] == agent]
    bill = outlast.spend(f"{agent}/log", f"{agent}/recording")
    assert bill["total"]["calls"] == truth["true_calls"]
    assert bill["total"]["prompt_tokens"] == truth["sum_prompt_tokens"]
    assert "estimated_compactions" not in bill["by_charge"]


def through_a_gateway(path, start, is_sub_agent=False):
    """Saves three responses of two lines each, with one id. Only the last line has the usage."""
    lines = []
    for number in range(3):
        used = usage(0, 1_000 * (number + 1) + is_sub_agent)
        lines += turn("relay", start + number, None, reply=f"Reply {number}.")
        lines.append(logs.claude_reply("relay", "Done.", start + number, used, OPUS))
    marks = {"isSidechain": True, "agentId": "a1"} if is_sub_agent else {}
    return session(path, [line | marks for line in lines])


def test_a_repeated_id_merges_no_calls_of_a_session_its_sub_agent_or_another_session():
    path = through_a_gateway("a.jsonl", 0)
    through_a_gateway("a/subagents/agent-a1.jsonl", 10, is_sub_agent=True)
    total = outlast.spend(path, through_a_gateway("b.jsonl", 60))["total"]
    assert (total["calls"], total["prompt_tokens"]) == (9, 18_003)
    [log] = read_logs(path)
    assert [reply.text for reply in log.main.replies] == [f"Reply {n}.\n\nDone." for n in range(3)]


def test_a_pi_tool_on_another_model_has_its_recorded_cost_and_breaks_no_prefix():
    def used(fresh, read, rate):
        cost = {"output": 100 * rate / 1e6, "total": 0.5}
        return {"input": fresh, "cacheRead": read, "cacheWrite": 0, "output": 100, "cost": cost}

    entries = [
        logs.pi_message("user", "Go."),
        logs.pi_message("assistant", "So.", 1, model=OPUS, usage=used(2_000, 0, 25)),
        logs.pi_message("toolResult", "Found.", 2, usage=used(90_000, 0, 1)),
        logs.pi_message(
            "assistant", "Done.", 3, model="auto", responseModel=OPUS, usage=used(500, 2_000, 25)
        ),
    ]
    bill = outlast.spend(logs.save("a.jsonl", logs.pi_session(entries)))
    assert bill["total"]["cost"] == pytest.approx(0.5 + (2_500 * 5 + 2_000 * 0.5 + 200 * 25) / 1e6)
    assert bill["by_charge"]["rewritten_otherwise"] == 0


def test_one_hour_writes_have_their_rate_in_plain_messages_and_in_summed_steps():
    used = usage(0, 10_000, hourly=True)
    reply = {"role": "assistant", "content": "So.", "model": OPUS, "usage": used}
    messages = logs.save("a.jsonl", [{"role": "user", "content": "Go."}, reply])
    metrics = {"prompt_tokens": 10_000, "completion_tokens": 100, "extra": used}
    step = {"step_id": 1, "source": "agent", "model_name": OPUS, "llm_call_count": 2}
    summed = logs.save("b.json", logs.atif_document([step | {"metrics": metrics}]))
    compaction = used | {"type": "compaction"}
    passes = usage(0, 0) | {"iterations": [compaction, usage(0, 0) | {"type": "message"}]}
    for path in (messages, summed, recording((0, passes))):
        assert outlast.spend(path)["total"]["input_cost"] == pytest.approx(0.1)


def test_an_opencode_export_says_that_it_lacks_its_sub_agents(logged):
    export = logs.opencode()
    outlast.spend(logs.save("a.json", export))
    assert "sub-agents" not in logged()
    outlast.spend(logs.save("a.json", json.loads(json.dumps(export).replace('"bash"', '"task"'))))
    assert "an export lacks its sub-agents, and this session started 3." in logged()
