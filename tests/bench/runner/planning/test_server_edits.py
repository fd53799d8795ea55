"""Trials in which the provider's server edits the history: simulated, and live against `serve`."""

import json

import pytest
import respx

import outlast
from outlast.errors import InputError
from outlast.llm.prompt.filler import generate
from support.mocking import BASE_URL
from support.playing import play
from support.serving import serving

PRICES = "prices: {input: 2, cached: 0.2, cache_write: 2.5, output: 10}\n"
BREAKPOINTS = "cache: {rule: breakpoint, minimum: 512, ttl: 5m}\n"
CLAUDE = f"api: anthropic\nquirks: {{cache_control: true}}\n{PRICES}{BREAKPOINTS}"
GPT = f"api: responses\n{PRICES}{BREAKPOINTS}"
CLEARING = "anthropic-clearing:trigger=50000,keep=1"
COMPACTION = "anthropic-compaction:trigger=50000"
PAUSING = f"{COMPACTION},pause_after_compaction=true"
OPENAI = "openai-compaction:compact_threshold=50000"
# Replies and calls have 16 tokens or more, which is the least that Responses can be asked for.
WORK = """
system: {tokens: 1000}
files: {a.py: {tokens: 2000}}
turns:
  - {user: Read it., steps: [{read: a.py, say: {tokens: 20}}], reply: {tokens: 20}}
  - repeat: 6
    user: {tokens: 20}
    needs: [a.py]
    steps: [{run: make, say: {tokens: 20}, output: {tokens: 17000}}]
    reply: {tokens: 20}
"""
CHAT = "system: {tokens: 1000}\nturns: [{repeat: 5, user: {tokens: 20000}, reply: {tokens: 20}}]"


def with_body(profile, **body):
    return f"{profile}body: {json.dumps(body)}\n"


def with_edit(kind, **fields):
    return with_body(CLAUDE, context_management={"edits": [{"type": kind, **fields}]})


def figures(played, *more):
    names = ("purpose", "prompt_tokens", "cached_tokens", "cache_write_tokens", "work_cost", *more)
    return [[getattr(call, name) for name in names] for call in played.calls]


def compactions(played):
    return [call.call for call in played.calls if call.server_compacted]


@pytest.mark.slow
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("arm", [CLEARING, COMPACTION, PAUSING, OPENAI])
def test_a_live_run_against_serve_is_the_simulated_run(arm, stream):
    profile, served = (GPT, "openai-responses") if arm == OPENAI else (CLAUDE, "anthropic")
    simulated = play(WORK, arm, profile)
    with serving(served) as url:
        live = play(WORK, arm, profile, base_url=url, stream=stream)
    assert live.end.status == "completed" and live.total("rereads") > 0 and not live.lost
    audited = ("break_section", "kept", "summarised", "server_compacted", "context_tokens")
    assert figures(live, *audited) == figures(simulated, *audited)
    assert live.total("cost") == pytest.approx(simulated.total("cost"), rel=1e-3)
    for call in live.calls:
        assert call.local_tokens == call.prompt_tokens
        assert call.predicted_cached_tokens == call.cached_tokens
    assert len(compactions(live)) == (0 if arm == CLEARING else 2)
    [note] = live.end.warnings
    assert "modelled from" in note
    assert outlast.run(replay=live.folder)["trials"][0]["cost"] == pytest.approx(live.total("cost"))


@pytest.mark.slow
@pytest.mark.parametrize(("keep", "at_least"), [(1, 0), (2, 20_000)])
def test_clearing_at_the_server_is_clearing_at_the_client(keep, at_least):
    settings = f"trigger=40000,keep={keep}"
    server = play(WORK, f"anthropic-clearing:{settings},clear_at_least={at_least}", CLAUDE)
    client = play(WORK, f"clear-tool-results:{settings},at_least={at_least}", CLAUDE)
    audited = ("break_section", "kept", "lost", "rereads", "dropped_tokens")
    assert server.breaks and figures(server, *audited) == figures(client, *audited)
    assert "Result cleared" not in json.dumps(server.requests)


def test_a_compaction_is_billed_in_its_call_and_then_stands_for_the_history():
    played = play(CHAT, COMPACTION, CLAUDE)
    assert compactions(played) == played.breaks == [3]
    before, call, after = played.calls[1:4]
    system = before.prompt_tokens - 3 - 2 * 20_004 - 24
    answering = system + 3_004 + 3
    assert call.context_tokens == answering
    assert call.prompt_tokens == before.prompt_tokens + 24 + 20_004 + answering
    cached = before.prompt_tokens - 3 + system
    microdollars = 0.2 * cached + 2.5 * (24 + 20_004) + 2 * (3 + 3_004 + 3) + 10 * 3_020
    assert call.cost == call.work_cost == pytest.approx(microdollars / 1e6)
    assert after.prompt_tokens == answering + 24 + 20_004
    assert played.prompts[3][0]["content"][0]["type"] == "compaction"
    [trial] = outlast.report(played.folder)["trials"]
    assert (trial["summaries"], trial["forgotten"], trial["summarised"]) == (1, 3, 3)
    assert not (trial["lost"] or trial["dropped_replies_early"])


@pytest.mark.slow
def test_the_assumptions_change_the_figures_and_are_stated():
    batched, sliding = (
        play(WORK, f"anthropic-clearing:trigger=50000,keep=1,clearing={when}", CLAUDE)
        for when in ("batched", "sliding")
    )
    assert len(batched.breaks) < len(sliding.breaks)
    assert "clearing=batched" in batched.end.warnings[0]
    assert "clearing=sliding" in sliding.end.warnings[0]
    profile = CLAUDE + "assumptions: {summary_tokens: 500, summary_reads_cache: false}\n"
    played = play(CHAT, COMPACTION, profile)
    assert played.calls[2].output_tokens == 520 and played.calls[2].cached_tokens < 1_100
    assert "up to 500 tokens" in played.end.warnings[0]


@pytest.mark.slow
def test_a_profiles_edits_apply_to_any_arm_and_join_those_of_the_arm():
    trigger, keep = {"type": "input_tokens", "value": 50_000}, {"type": "tool_uses", "value": 1}
    profile = with_edit("clear_tool_uses_20250919", trigger=trigger, keep=keep)
    assert figures(play(WORK, "prefix", profile)) == figures(play(WORK, CLEARING, CLAUDE))
    sent = play(CHAT, COMPACTION, profile, turns=1).requests[0]["context_management"]["edits"]
    assert [edit["type"] for edit in sent] == ["clear_tool_uses_20250919", "compact_20260112"]
    assert play(CHAT, "hindsight", profile, turns=1).end.bound is None


@pytest.mark.slow
def test_a_logs_own_model_takes_its_makers_arms_and_the_edits_of_a_named_profile():
    log = "models: {m: {name: gpt-5.6-sol, provider: openai}}\n" + CHAT
    assert (
        compactions(play(log, OPENAI)) == compactions(play(log, OPENAI, "openai-responses")) == [3]
    )
    profile = with_body("api: responses\nmodel: gpt-6-luna\n", truncation="auto")
    played = play(log, "prefix", profile, context_limit=50_000)
    assert (played.calls[-1].model, played.calls[-1].forgotten) == ("gpt-5.6-sol", 3)
    for arm, provider in ((OPENAI, "openai"), (COMPACTION, None)):
        with pytest.raises(InputError, match="lacks this feature"):
            play(log, arm, provider)


@pytest.mark.slow
def test_a_reread_that_sets_off_the_compaction_is_made_again():
    scenario = """
    files: {a.py: {tokens: 9000}}
    turns:
      - {user: Read it., steps: [{read: a.py}], reply: Done.}
      - {user: {tokens: 45000}, reply: Done.}
      - {user: {tokens: 40000}, needs: [a.py], reply: Done.}
    """
    played = play(scenario, COMPACTION, CLAUDE)
    assert [call.purpose for call in played.calls[-3:]] == ["reread", "reread", "step"]
    assert compactions(played) == [3, 5] and not played.lost


def test_truncation_forgets_the_oldest_messages_and_the_audit_sees_that():
    played = play(CHAT, "prefix", with_body(GPT, truncation="auto"), context_limit=50_000)
    assert played.end.status == "completed"
    assert [call.forgotten for call in played.steps] == [0, 0, 1, 2, 3]
    assert len(played.prompts[-1]) == 9


def test_cleared_thinking_and_inputs_count_as_dropped():
    scenario = """
    send_reasoning: true
    turns:
      - repeat: 3
        user: Go.
        steps: [{run: "make {{turn}}", reasoning: {tokens: 500}, output: {tokens: 50}}]
        reply: Done.
    """
    thinking = play(scenario, "anthropic-clearing:thinking_turns=1", CLAUDE)
    assert thinking.steps[-1].dropped == ("reasoning",)
    assert thinking.total("dropped_tokens") == 2 * 500
    arm = "anthropic-clearing:trigger=1,trigger_type=tool_uses,keep=1,clear_tool_inputs=true"
    assert "arguments" in play(scenario, arm, CLAUDE).steps[-1].dropped


@pytest.mark.parametrize(
    ("arm", "provider", "words"),
    [
        ("anthropic-clearing", None, "--provider anthropic"),
        ("dedupe-reads+anthropic-compaction", "openai-responses", "--provider anthropic"),
        ("anthropic-clearing", "api: anthropic\nmodel: deepseek-v4\n", "lacks this feature"),
        ("openai-compaction", "openai", "--provider openai-responses"),
        ("anthropic-compaction:trigger=20000", "anthropic", "50000"),
        ("prefix", with_edit("clear_all_20990101"), "unknown edit 'clear_all_20990101'"),
        ("prefix", with_edit("compact_20260112", keep=3), "unknown key 'keep'"),
        ("prefix", with_body(CLAUDE, compaction={"type": "summarize"}), "none would answer"),
        ("prefix", with_body(CLAUDE, truncation="auto"), "needs `api: responses`"),
        ("prefix", with_body("", plugins=[{"id": "context-compression"}]), "OpenRouter"),
    ],
)
def test_what_cannot_be_played_is_refused_before_anything_runs(arm, provider, words, tmp_path):
    with pytest.raises(InputError, match=words):
        play(CHAT, arm, provider)
    assert not list(tmp_path.glob("run_*"))


def test_an_edit_that_cannot_fire_is_pointed_out():
    pasted = play("review", "anthropic-clearing", CLAUDE, turns=1)
    assert "no tool uses to clear" in pasted.end.warnings[1]
    played = play(CHAT, "anthropic-compaction", CLAUDE, context_limit=50_000)
    assert played.end.status == "exhausted" and "cannot fire" in played.end.warnings[1]


def test_an_unpredicted_compaction_goes_back_unchanged_with_the_betas(httpx2_mock):
    """The mock compacts in the second call, far below the trigger."""
    block = {"type": "compaction", "content": generate("real", 60), "encrypted_content": "opaque"}

    def respond(request):
        content, usage = [{"type": "text", "text": "Yes."}], {"input_tokens": 70}
        usage |= {"cache_read_input_tokens": 0, "output_tokens": 2}
        if route.call_count == 1:
            summarising = usage | {"type": "compaction", "output_tokens": 60}
            usage = usage | {"iterations": [summarising, usage | {"type": "message"}]}
            content.insert(0, block)
        return respx.MockResponse(json={"type": "message", "content": content, "usage": usage})

    route = httpx2_mock.post(f"{BASE_URL}/messages").mock(side_effect=respond)
    scenario = "turns:\n  - {repeat: 3, user: 'Is it {{turn}}?', reply: 'No.'}"
    profile = CLAUDE + "headers: {Anthropic-Beta: mine-2026-01-01}\n"
    played = play(scenario, COMPACTION, profile, base_url=BASE_URL, replies="live")
    last = route.calls.last.request
    assert last.headers["anthropic-beta"] == "mine-2026-01-01,compact-2026-01-12"
    reply, _ = json.loads(last.content)["messages"]
    assert reply == {"role": "assistant", "content": [block, {"type": "text", "text": "Yes."}]}
    assert [call.output_tokens for call in played.calls] == [2, 62, 2]
    assert (played.steps[-1].forgotten, played.steps[-1].summarised) == (2, 2)
    assert "1 of 3 calls otherwise than predicted" in str(played.end.warnings)


def test_an_endpoint_that_shrinks_prompts_is_explained(httpx2_mock):
    usage = {"prompt_tokens": 2_000, "completion_tokens": 1}
    reply = {"choices": [{"message": {"content": "OK"}}], "usage": usage}
    httpx2_mock.post(f"{BASE_URL}/chat/completions").respond(json=reply)
    played = play(CHAT, base_url=BASE_URL)
    assert played.end.status == "exhausted"
    [warning] = played.end.warnings
    assert "counted 2,000 tokens of a prompt of about 21,0" in warning and "kind: proxy" in warning
