"""On an agent's log, `explain` advises only what that agent's user can do."""

import pytest

from outlast.commands.explain import explain
from outlast.diagnosis.explain.causes.catalogue import ADVICE, Cause
from outlast.diagnosis.explain.causes.user_fixes import user_fix
from support import logs
from support.bills import OPUS, session, turn, usage


def paused(seconds, *, hourly=False, growth=1_000, **more):
    return [
        turn("m1", 0, usage(0, 20_000, hourly=hourly)),
        turn("m2", seconds, usage(0, 20_000 + growth, hourly=hourly), **more),
    ]


def only_miss(path):
    (miss,) = explain(path)["misses"]
    assert miss["cause"] == "expiry"
    return miss


def test_a_short_pause_in_claude_code_names_its_setting_and_what_that_adds():
    miss = only_miss(session("a.jsonl", *paused(600)))
    # 20,000 tokens at $6.25 less $0.50 were lost, and 21,000 would be written at $3.75 more.
    assert miss["advice"] == (
        'Set "promptCacheTtl": "1h" in ~/.claude/settings.json. '
        "These pauses lost $0.115, and its higher price for writes would add $0.0788."
    )
    assert miss["has_fix"]


def test_the_hour_is_not_advised_where_its_writes_cost_more_than_the_pauses():
    miss = only_miss(session("a.jsonl", *paused(600, growth=50_000)))
    assert miss["advice"].startswith("There is none that pays")
    assert not miss["has_fix"]


def test_a_sub_agent_has_a_setting_of_its_own():
    lines = [line | {"isSidechain": True, "agentId": "1"} for each in paused(600) for line in each]
    assert '"subagentPromptCacheTtl"' in only_miss(session("agent-1.jsonl", lines))["advice"]


@pytest.mark.parametrize("hourly", [False, True])
def test_no_lifetime_is_advised_for_a_pause_of_over_an_hour(hourly):
    path = session("a.jsonl", *paused(7_200, hourly=hourly))
    miss = only_miss(path)
    assert miss["advice"].startswith("There is none: no setting keeps Claude's cache")
    assert not miss["has_fix"]
    assert "We know of no fix that you can apply" in explain.result(path).render("table")


def test_no_lifetime_is_advised_where_the_model_changed_too():
    miss = only_miss(session("a.jsonl", *paused(600, model="claude-sonnet-4-5")))
    assert miss["advice"].startswith("There is none: the prompt changed too")


def test_the_first_fix_says_when_it_is_not_for_the_largest_loss():
    assert "are larger" not in explain.result(session("a.jsonl", *paused(600))).render("table")
    # A change of model loses 20,000 tokens, and then a pause of two hours loses 90,000.
    other = {"model": "claude-sonnet-4-5"}
    calls = [*paused(1, growth=70_000, **other), turn("m3", 7_200, usage(0, 91_000), **other)]
    printed = explain.result(session("b.jsonl", *calls)).render("table")
    assert "Fix first: model-changed" in printed
    assert "Some losses are larger, but we know of no fix for those." in printed


def test_codex_has_no_lifetime_to_set():
    lines = [logs.codex_line("session_meta"), logs.codex_line("turn_context", model="gpt-5.6")]
    for at, total in ((0, 20_000), (2_400, 41_000)):
        lines += [logs.codex_message(role, "Go.", at) for role in ("user", "assistant")]
        lines.append(logs.codex_usage(total, 21_000 if at else 20_000))
    miss = only_miss(logs.save("a.jsonl", lines))
    assert "no setting of Codex" in miss["advice"]
    assert not miss["has_fix"]


@pytest.mark.parametrize(("pause", "is_bridged"), [(600, True), (7_200, False)])
def test_a_trace_keeps_the_authors_advice_unless_no_lifetime_is_long_enough(pause, is_bridged):
    def exchange(at, *texts):
        blocks = [{"type": "text", "text": text} for text in texts]
        blocks[-1]["cache_control"] = {"type": "ephemeral"}
        roles = ["user", "assistant", "user"]
        messages = [{"role": r, "content": [b]} for r, b in zip(roles, blocks, strict=False)]
        response = {"type": "message", "role": "assistant", "content": [], "usage": usage(0, 6_000)}
        request = {"model": OPUS, "max_tokens": 9, "messages": messages}
        return {"request": request, "response": response, "time": logs.iso(at)}

    opening = "word " * 6_000
    miss = only_miss([exchange(0, opening), exchange(pause, opening, "Yes.", "Go.")])
    assert (miss["advice"] == ADVICE[Cause.EXPIRY]) == miss["has_fix"] == is_bridged


@pytest.mark.parametrize(
    "cause", [Cause.PRUNED, Cause.REASONING, Cause.HISTORY, Cause.STUCK, Cause.COMPACTION]
)
def test_a_user_is_not_told_to_change_the_agents_code(cause):
    fix = user_fix(cause, "claude-code", OPUS)
    assert not fix.has_fix
    assert fix.advice != ADVICE[cause]


def test_the_page_opens_with_the_answer_and_the_fix_and_escapes_the_logs_text():
    page = explain.result(session("<b>.jsonl", *paused(600))).render("html")
    places = [page.index(text) for text in ("Lost to breaks", "Fix first", 'class="caveats"')]
    assert places == sorted(places)
    assert "&lt;b&gt;.jsonl" in page
