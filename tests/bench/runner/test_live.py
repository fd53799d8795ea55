"""The runner against `outlast serve`."""

import json
from pathlib import Path

import pytest
import respx

import outlast
from support.playing import play
from support.serving import serving

SOURCES = sorted(Path(outlast.__file__).parent.glob("llm/prompt/*.py"))
COUNTS = ("prompt_tokens", "cached_tokens", "output_tokens")
CHAT = "turns:\n  - {repeat: 5, user: {tokens: 1000}, reply: {tokens: 20}}"


def counts(played):
    return [[getattr(call, name) for name in COUNTS] for call in played.calls]


def test_real_source_files_count_the_same_in_process_and_served():
    turns = [
        {"user": "Read.", "steps": [{"read": path.name}], "reply": "Seen."} for path in SOURCES
    ]
    files = {path.name: {"file": str(path)} for path in SOURCES}
    scenario = json.dumps({"files": files, "turns": turns}, indent=1)
    with serving() as url:
        served = play(scenario, "drop-clean-reads", base_url=url, allow_outside_files=True)
    assert counts(served) == counts(play(scenario, "drop-clean-reads"))
    assert served.total("prompt_tokens") > 5000


def test_the_endpoints_own_counts_decide_exhaustion(write):
    # Locally three turns fit in 3,500 tokens. At 1.5 times the count, two do.
    with serving(write("p.yaml", "tokens: {scale: 1.5}")) as url:
        played = play(CHAT, base_url=url, context_limit=3500)
    assert (len(played.steps), played.end.status, played.calls[-1].sent) == (2, "exhausted", False)


@pytest.mark.parametrize("cap", [7_000, 8_900, 9_200, 18_000])
def test_a_budget_holds_when_the_endpoint_counts_three_times_as_many(write, cap):
    with serving(write("p.yaml", "tokens: {scale: 3}")) as url:
        played = play(CHAT, base_url=url, token_budget=cap)
    assert played.end.status == "budget"
    assert 3000 < played.total("prompt_tokens") + played.total("output_tokens") <= cap


def test_the_servers_refusal_is_exhaustion():
    with serving(context_limit=2500) as url:
        played = play(CHAT, base_url=url)
    assert (len(played.steps), played.end.status) == (2, "exhausted")
    assert "maximum context length" in played.end.message


def test_live_replies_replace_the_scripts():
    with serving() as url:
        scripted, own = (play(CHAT, base_url=url, turns=2, replies=r) for r in ("script", "live"))
    assert own.prompts[1][0] == scripted.prompts[1][0]
    assert own.prompts[1][1] != scripted.prompts[1][1]
    assert own.steps[-1].kept == 1


def test_probes_are_scored_and_leave_the_context_alone(httpx2_mock):
    def answer(request):
        asked = json.loads(request.content)["messages"][-1]["content"]
        text = '"48213".' if "port" in asked else "A zebra, I think."
        usage = {"prompt_tokens": len(request.content) // 4, "completion_tokens": 3}
        choices = [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]
        return respx.MockResponse(200, json={"choices": choices, "usage": usage})

    httpx2_mock.post("http://127.0.0.1:9/v1/chat/completions").mock(side_effect=answer)
    scenario = """
        facts:
          port: {statement: It is 48213., question: Which port?, answer: 48213}
          key: {statement: It is zebra., question: Which key?, answer: zebra}
        turns:
          - {user: Start., plant: [port, key], reply: ok}
          - {user: Now., ask: [port, key], reply: ok}
          - {user: Later., reply: ok}
    """
    played = play(scenario, base_url="http://127.0.0.1:9/v1", stream=False, probe=True)
    assert [call.recalled for call in played.calls if call.purpose == "probe"] == [True, False]
    assert played.prompts[-1] == play(scenario).prompts[-1]
    assert outlast.report(played.folder)["trials"][0]["calls"] == 3


def test_a_higher_bill_fails_the_gate_even_without_prices(httpx2_mock, write):
    scenario = str(write("chat.yaml", CHAT))

    def billed(dollars):
        choices = [{"message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}]
        usage = {"prompt_tokens": 1016, "completion_tokens": 19, "cost": dollars}
        route = httpx2_mock.post("http://127.0.0.1:9/v1/chat/completions")
        route.respond(json={"choices": choices, "usage": usage})
        return play(scenario, base_url="http://127.0.0.1:9/v1", stream=False, turns=1).folder

    cheap = billed(0.001)
    assert outlast.check(billed(0.001), baseline=cheap)["passed"]
    assert not outlast.check(billed(0.009), baseline=cheap)["passed"]


@pytest.mark.parametrize(("idle", "said"), [("1m", False), ("20m", True)])
def test_a_live_run_says_when_it_skips_a_pause_that_outlasts_the_cache(idle, said):
    chat = {"turns": [{"repeat": 2, "idle": idle, "user": "Go on.", "reply": "Done."}]}
    with outlast.serve(provider="anthropic") as url:
        [trial] = outlast.run(chat, arm="prefix", provider="anthropic", base_url=url)["trials"]
    assert any("--real-time" in warning for warning in trial["warnings"]) == said
