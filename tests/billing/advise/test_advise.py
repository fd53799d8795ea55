import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

import outlast
from outlast.bench.ledger.folder import read_calls
from outlast.bench.plugins.arm_spec import installed_arm
from outlast.bench.runner.execution.in_memory import play_in_memory
from outlast.billing.advise import replays
from outlast.llm.prompt.filler import generate
from support import logs
from support.logs import save
from support.playing import tokens
from support.sessions import MODEL, OPENING, cold_cost, prompts, session, warm_cost


def advised(*paths):
    [agent] = outlast.advise(*paths, jobs=1)["agents"]
    return agent


@pytest.mark.parametrize(
    ("pause", "ttl", "now", "value", "saving"),
    [
        (600, 300, "5m", "1h", cold_cost(7, 300) - warm_cost(7, 3600)),
        (10, 3600, "1h", "5m", warm_cost(7, 3600) - warm_cost(7, 300)),
    ],
)
def test_the_cache_should_live_as_long_as_the_pauses(pause, ttl, now, value, saving):
    found = advised(save("s.jsonl", session([pause] * 6, ttl)))
    [advice] = found["advice"]
    assert (advice["setting"], advice["now"], advice["value"]) == ("promptCacheTtl", now, value)
    assert advice["saving"] == found["together"]["saving"] == pytest.approx(saving, rel=0.003)
    assert (advice["lossless"], advice["missing"], advice["helps"]) == (True, 0, 1)
    assert found["replayed_cost"] == pytest.approx(found["recorded_cost"], rel=0.003)


def test_a_short_clean_session_calls_for_nothing(cli):
    path = save("s.jsonl", session([10] * 3))
    assert advised(path)["advice"] == []
    assert "Verdict: the settings are fine" in cli("advise", path, "--jobs", 1).out


def test_a_value_that_is_cheap_only_because_its_replay_stops_early_is_not_advised(monkeypatch):
    """The hour-long cache gets a window that holds two of the session's seven calls."""
    ends = []

    def play_in_a_small_window(plan):
        if "promptCacheTtl=1h" not in plan.arm.name:
            return play_in_memory(plan)
        start = plan.start.model_copy(update={"context_limit": prompts(2)[-1] + 500})
        trial = play_in_memory(replace(plan, start=start))
        ends.append((trial.end.status, sum(call.cost or 0 for call in trial.calls)))
        return trial

    monkeypatch.setattr(replays, "play_in_memory", play_in_a_small_window)
    found = advised(save("s.jsonl", session([600] * 6)))
    [(status, cost)] = ends
    assert status == "exhausted" and cost < cold_cost(7, 300) / 2
    assert found["advice"] == []


def quoting_session():
    """Six commands print 28,000 characters each. The agent quotes one of them, 5,000 in."""
    quoted = "FAILED tests/test_ledger.py::test_rounding_of_refunds - expected 41.07, got 41.70"
    lines, prompt, cached = [logs.claude_user("Run the checks.")], OPENING, 0
    for n in range(7):
        usage = {
            "input_tokens": 0,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": prompt - cached,
            "output_tokens": 30,
        }
        command = f"grep '{quoted}' log" if n == 1 else f"make part{n}"
        block = logs.tool_use(f"t{n}", "Bash", command=command) if n < 6 else "Done."
        lines.append(logs.claude_reply(f"r{n}", block, 10 * n, usage, MODEL))
        if n < 6:
            output = generate(("output", n), 9_000)[:28_000]
            output = f"{output[:5_000]}\n{quoted}\n{output[5_000:]}" if n == 0 else output
            lines.append(logs.claude_result(f"t{n}", output, 10 * n + 1))
            cached, prompt = prompt, prompt + tokens(output) + 40
    return logs.chained(lines, "uuid", "parentUuid")


@pytest.mark.parametrize(("limit", "cap", "missing"), [(None, None, None), ("20%", 15_000, 1 / 7)])
def test_max_missing_decides_how_far_output_may_be_cut(limit, cap, missing):
    """Under any of the caps, only a preview is left, which lacks the line that is quoted."""
    path = save("s.jsonl", quoting_session())
    advice = outlast.advise(path, max_missing=limit, jobs=1)["agents"][0]["advice"]
    found = [(each["setting"], each["value"], each["missing"]) for each in advice]
    assert found == ([("bashOutputMaxChars", cap, pytest.approx(missing))] if cap else [])


def test_an_earlier_compaction_is_advised_with_what_it_loses(cli):
    path = save("s.jsonl", session([10] * 45, said=3_000))
    printed = cli("advise", path, "--jobs", 1, "--format", "markdown").out
    assert "summarise sooner in 1 of 1 session, with 3 more compactions" in printed
    assert "no change saves 2% without losing something" in printed
    assert "If you accept the loss, add to" in printed
    pasted = json.loads(printed.rsplit("```", 2)[1].partition("\n")[2])
    assert pasted == {"autoCompactWindow": 100_000}


@pytest.mark.slow
def test_what_loses_something_is_pasted_apart_from_what_does_not(cli):
    path = save("s.jsonl", session([10, 10, 600] * 15, said=3_000))
    printed = cli("advise", path, "--jobs", 1, "--format", "markdown").out
    assert "Verdict: set promptCacheTtl to 1h." in printed
    pasted = [json.loads(block) for block in printed.split("```")[1::2]]
    assert pasted == [{"promptCacheTtl": "1h"}, {"autoCompactWindow": 100_000}]


def test_workers_give_the_same_advice_and_no_log_is_touched():
    save("all/a.jsonl", session([600] * 4, name="a"))
    save("all/b.jsonl", session([10] * 2, name="b"))
    before = {path: path.read_bytes() for path in Path().rglob("*.json*")}
    [found] = outlast.advise("all", jobs=2)["agents"]
    assert found == advised("all")
    assert [(each["helps"], each["hurts"]) for each in found["advice"]] == [(1, 1)]
    assert {path: path.read_bytes() for path in Path().rglob("*.json*")} == before


def test_a_model_without_a_price_is_named_until_it_is_given_one(cli, write):
    path = save("s.json", logs.atif() | {"agent": {"name": "mine", "model_name": "own-model"}})
    assert "has no price. Give --prices FILE" in cli("advise", path, "--jobs", 1).out
    prices = write("prices.yaml", "own-model: {input: 1, cached: 0.1, output: 5}")
    printed = cli("advise", path, "--prices", prices, "--jobs", 1).out
    assert f"outlast tune s.json --prices {prices}" in printed


@pytest.mark.slow
@pytest.mark.parametrize("format", ["csv", "html"])
def test_the_other_formats(cli, format):
    printed = cli("advise", save("s.jsonl", session([600] * 2)), "--jobs", 1, "--format", format)
    assert "promptCacheTtl" in printed.out


def test_a_saving_that_rests_on_the_grace_has_a_range():
    """Each pause outlasts five minutes by 30 seconds, so without any grace every call misses."""
    [advice] = advised(save("s.jsonl", session([330] * 3, 3600)))["advice"]
    with_grace, without = (warm_cost(4, 3600) - cost(4, 300) for cost in (warm_cost, cold_cost))
    assert advice["range"] == pytest.approx([without, with_grace], rel=0.01)
    assert advice["options"][0]["value"] == "5m"
    assert advice["options"][0]["saving"] == advice["saving"]


def test_two_summary_calls_in_a_row_are_one_compaction():
    assert replays.count_compactions(["step", "summary", "summary", "step", "compact"]) == 2


def test_the_range_adds_its_tokens_once_after_each_compaction():
    turns = [{"repeat": 14, "user": {"tokens": 10_000}, "reply": "Done."}]
    usual = installed_arm("claude-code").parts[0].definition()

    def sizes_after_compactions(arm, folder):
        outlast.run({"turns": turns}, arm=arm, context_limit=90_000, out=folder)
        calls = read_calls(Path(folder))
        return [after.prompt_tokens for call, after in pairwise(calls) if call.purpose == "summary"]

    [size, *_] = sizes_after_compactions(usual, "usual")
    larger = sizes_after_compactions(replays._with_larger_summaries(usual), "larger")
    assert len(larger) >= 2
    assert larger == [size + 15_000 + 4] * len(larger)  # A message has four tokens of framing.
