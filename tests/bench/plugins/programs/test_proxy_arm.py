import json
from pathlib import Path

import pytest

from support.playing import play
from support.programs import PYTHON_CLEAR, PYTHON_SUMMARISE, SCENARIO, figures, program, proxy_file

slow = pytest.mark.slow
APIS = ["chat", pytest.param("anthropic", marks=slow), pytest.param("responses", marks=slow)]


def replies():
    return [json.loads(line) for line in Path("replies.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("api", APIS)
def test_a_proxy_that_changes_nothing_is_prefix_and_gets_the_simulators_usage(api):
    played = play(SCENARIO, proxy_file(api=api), "deepseek")
    assert figures(played) == figures(play(SCENARIO, "prefix", "deepseek"))
    assert played.total("cached_tokens") > 0
    for call, reply in zip(played.calls, replies(), strict=True):
        usage = reply["usage"]
        details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
        cached = details["cached_tokens"] if details else usage["cache_read_input_tokens"]
        assert cached == call.cached_tokens
        assert usage.get("completion_tokens", usage.get("output_tokens")) == call.output_tokens


@pytest.mark.parametrize("api", APIS)
def test_a_proxy_has_the_figures_of_the_same_rule_in_python(api):
    played = play(SCENARIO, proxy_file("clear", api=api))
    assert figures(played) == figures(play(SCENARIO, PYTHON_CLEAR))
    assert played.total("rereads") == 1


@slow
def test_a_summary_through_the_same_upstream_is_charged_and_takes_no_step():
    played = play(SCENARIO, proxy_file("summarise"))
    assert figures(played) == figures(play(SCENARIO, PYTHON_SUMMARISE.replace("CARRY", "False")))
    assert "summary" in {call.purpose for call in played.calls}


@slow
@pytest.mark.parametrize("mode", ["rate-limit", "rebuild"])
def test_neither_a_rate_limit_nor_a_new_body_costs_anything(mode):
    assert figures(play(SCENARIO, proxy_file(mode))) == figures(play(SCENARIO))


@slow
def test_a_proxy_that_asks_for_a_stream_gets_one_with_its_usage():
    played = play(SCENARIO, proxy_file(stream=True))
    assert figures(played) == figures(play(SCENARIO))
    events = [line for line in Path("replies.jsonl").read_text().splitlines() if "usage" in line]
    usages = [json.loads(event.removeprefix("data: "))["usage"] for event in events]
    assert [usage["prompt_tokens"] for usage in usages] == [c.prompt_tokens for c in played.calls]


@slow
def test_a_call_that_is_repeated_after_its_answer_is_charged_again():
    played = play(SCENARIO, proxy_file("twice"))
    assert played.total("prompt_tokens") == 2 * play(SCENARIO).total("prompt_tokens")
    assert len(played.steps) == 6


@slow
def test_a_proxy_may_shorten_a_prompt_that_was_refused_as_too_long():
    largest = max(call.prompt_tokens for call in play(SCENARIO).calls)
    unchanged = play(SCENARIO, proxy_file(), context_limit=largest)
    assert (unchanged.end.status, len(unchanged.steps)) == ("exhausted", 5)
    played = play(SCENARIO, proxy_file("cut-if-refused"), context_limit=largest)
    assert (played.end.status, played.breaks) == ("completed", [6])


@slow
def test_a_later_arm_of_a_chain_may_still_make_the_prompt_fit():
    largest = max(call.prompt_tokens for call in play(SCENARIO).calls)
    played = play(SCENARIO, f"{proxy_file()}+{PYTHON_CLEAR}", context_limit=largest)
    assert figures(played) == figures(play(SCENARIO, PYTHON_CLEAR, context_limit=largest))


@slow
def test_its_markers_decide_what_is_cached_and_for_how_long():
    long = SCENARIO.replace("You maintain a service.", "{tokens: 5000}")
    only_tools = play(long, proxy_file("mark-tools", api="anthropic"), "anthropic")
    assert "cache_control" in only_tools.requests[0]["tools"][-1]
    assert only_tools.total("cached_tokens") == 0  # The tools alone are under the minimum.
    hourly = play(long, proxy_file("mark-for-an-hour", api="anthropic"), "anthropic")
    assert hourly.total("cost") == pytest.approx(play(long, "prefix", "anthropic-1h").total("cost"))


@slow
def test_an_edit_by_the_server_ends_the_trial_and_is_not_ignored():
    end = play(SCENARIO, proxy_file("server-edits", api="anthropic"), "anthropic", turns=1).end
    assert (end.status, "`context_management`" in end.message) == ("error", True)


@slow
def test_another_model_is_pointed_out():
    [warning] = play(SCENARIO, proxy_file("reroute"), turns=1).end.warnings
    assert "sets `model`, which its figures leave out" in warning


@slow
@pytest.mark.parametrize(
    ("mode", "message"),
    [
        ("cache", "answered without forwarding the call, so its cost cannot be known. If it"),
        ("broken", "HTTP 500 and forwarded nothing: out of order"),
        ("crash", 'status 1. Its last words: "lost my marbles"'),
        ("second-opinion", "the header `X-Outlast-Own-Call: 1`"),
    ],
)
def test_a_failure_ends_the_trial_with_its_cause(mode, message):
    end = play(SCENARIO, proxy_file(mode)).end
    assert end.status == "error"
    assert message in end.message


def test_a_proxy_that_never_listens_times_out():
    end = play(SCENARIO, program("proxy", ["sleep", "60"]), timeout=0.05).end
    assert "did not open its port within 0.05 s. It must listen on {{port}}" in end.message
