"""Agents' logs. Sonnet 4.6 costs $3, $0.30 read and $3.75 written."""

import json

import pytest

import outlast
from outlast.diagnosis.explain.explain import explain
from support.claude import SONNET, ClaudeCode
from support.traces import save, session

WRITTEN_AGAIN = (3.75 - 0.3) / 1e6


def after_a_change(log, **change):
    log.user().described("a").reply(30_000, 0, request="a")
    return log.user().described("b", **change).miss(request="b")


def reason(name):
    return {"diagnostics": {"cache_miss_reason": {"type": name}}}


RESUME = {"type": "hook_progress", "hookName": "SessionStart:resume"}
STORIES = [
    ("expiry", lambda log: log.user(pause=400).miss()),
    ("expiry", lambda log: log.user(pause=400).miss(**reason("system_changed"))),
    ("unknown", lambda log: log.user().miss()),
    ("unknown", lambda log: log.user().miss(**reason("previous_message_not_found"))),
    ("unknown", after_a_change),
    ("model-changed", lambda log: log.user().miss(model="claude-sonnet-4-5")),
    ("tools-changed", lambda log: log.user().miss(**reason("tools_changed"))),
    ("history-changed", lambda log: log.user().miss(**reason("messages_changed"))),
    ("result-pruned", lambda log: log.add("system", subtype="microcompact_boundary").miss()),
    ("system-changed", lambda log: after_a_change(log, system="Be kind.")),
    ("tools-changed", lambda log: after_a_change(log, tools=("Read", "Bash"))),
    ("parameters-changed", lambda log: after_a_change(log, effort="high")),
    ("session-resumed", lambda log: log.add("progress", data=RESUME).user().miss()),
    ("session-resumed", lambda log: log.user().miss(version="2.1.2")),
]


@pytest.mark.parametrize(("cause", "story"), STORIES)
def test_a_loss_gets_the_cause_that_the_log_shows(cause, story):
    [found] = explain(story(ClaudeCode()).saved()).findings
    assert (found.cause, found.reread_tokens, found.log) == (cause, 25_000, "s.jsonl")
    assert found.cost == pytest.approx(25_000 * WRITTEN_AGAIN)


def test_a_change_that_lost_nothing_is_no_finding():
    log = ClaudeCode().add("progress", data=RESUME).user(pause=400).reply(30_000, 500)
    assert explain(log.user().reply(30_500, 500).saved()).findings == []


def test_a_compaction_loses_the_opening_but_its_summary_is_new():
    log = ClaudeCode().add("system", subtype="compact_boundary")
    log.user("In short: so.", isCompactSummary=True).reply(15_000, 8_000)
    [found] = explain(log.saved()).breaks
    assert (found.request, found.cause, found.reread_tokens) == (2, "compaction", 5_000)


def test_a_prompt_that_shrank_was_edited():
    def cause(read, **more):
        log = ClaudeCode().user().reply(30_000, 1_000, **more).user().reply(read, 30_000 - read)
        return explain(log.saved()).findings[0].cause

    assert (cause(5_000), cause(0)) == ("history-changed", "unknown")
    thought = [{"type": "thinking", "thinking": "Hm."}]
    assert cause(5_000, content=thought) == "reasoning-stripped"


@pytest.mark.parametrize(
    ("model", "cause"), [("claude-sonnet-4-5-20250929", "reasoning-stripped"), (SONNET, "unknown")]
)
def test_older_claudes_drop_their_thinking_when_a_turn_ends(model, cause):
    thought = [{"type": "thinking", "thinking": "Hm."}]
    log = (
        ClaudeCode().user().reply(30_000, 0, model=model, content=thought).user().miss(model=model)
    )
    assert explain(log.saved()).findings[-1].cause == cause


def test_the_usage_shows_a_history_that_no_marker_covers():
    log = ClaudeCode().user().reply(30_000, 0, 2_000).user().reply(30_000, 0, 4_000)
    [found] = explain(log.saved()).warnings
    assert (found.cause, found.cost) == ("history-unmarked", pytest.approx(2_000 * 2.7 / 1e6))


def test_the_hour_long_cache_outlives_a_pause_and_costs_more():
    def hourly(tokens):
        return {"cache_creation": {"ephemeral_1h_input_tokens": tokens}}

    log = ClaudeCode().user().reply(30_000, 500, usage=hourly(500))
    [found] = explain(log.user(pause=900).miss(usage=hourly(26_000)).saved()).findings
    assert (found.cause, found.cost) == ("unknown", pytest.approx(25_500 * (6 - 0.3) / 1e6))


@pytest.mark.parametrize(
    ("model", "minutes", "cause"),
    [
        ("gpt-5.6-sol", 20, "unknown"),  # OpenAI promises half an hour
        ("gpt-5.6-sol", 31, "expiry"),
        ("gpt-5.4", 20, "expiry"),  # as short as five minutes, by the account's retention
        ("gpt-5.4", 4, "unknown"),
    ],
)
def test_a_pause_is_the_cause_only_if_it_outlasts_the_models_cache(model, minutes, cause):
    log = ClaudeCode().user().reply(30_000, 0, model=model).user(pause=60 * minutes)
    path = log.miss(model=model).saved()
    assert explain(path).findings[-1].cause == cause
    assert bool(outlast.spend(path)["by_charge"]["rewritten_after_expiry"]) == (cause == "expiry")


def test_a_folder_agrees_with_spend_and_counts_a_resumed_copy_once(tmp_path):
    (tmp_path / "logs").mkdir()
    first = ClaudeCode("a").user(pause=400).miss()
    first.saved("logs")
    save(first.user().reply(0, 32_000).lines, "logs/a-resumed.jsonl")
    found, bill = outlast.explain("logs"), outlast.spend("logs")
    assert [(m["cause"], m["reread_tokens"]) for m in found["misses"]] == [
        ("expiry", 25_000),
        ("unknown", 31_000),
    ]
    assert found["cost"] == pytest.approx((25_000 * 0.3 + 88_000 * 3.75 + 400 * 15) / 1e6)
    assert found["cost"] == pytest.approx(bill["total"]["cost"])
    assert found["rewritten_cost"] == pytest.approx(56_000 * 3.75 / 1e6)
    assert found["rewritten_cost"] == pytest.approx(
        sum(cost for name, cost in bill["by_charge"].items() if name.startswith("rewritten"))
    )
    assert found["explained_share"] == pytest.approx(25 / 56)


def test_a_trace_in_a_folder_is_read_in_full(tmp_path):
    (tmp_path / "logs").mkdir()
    save(session(1, ["clock"], calls=2), "logs/trace.jsonl")
    ClaudeCode().saved("logs")
    found = explain("logs")
    assert [(b.log, b.cause) for b in found.breaks] == [("trace.jsonl", "clock")]
    assert (found.requests, found.conversations) == (4, 2)


def test_it_says_how_to_record_what_the_log_does_not_show(cli):
    printed = cli("explain", ClaudeCode().user().miss().saved(), "--fail-on", "miss")
    assert (printed.code, "The request was sound" in printed.out) == (1, False)
    assert "The log does not show why" in printed.out
    assert "record --upstream https://api.anthropic.com/v1\nANTHROPIC_BASE_URL=" in printed.out


def test_another_models_prices(cli):
    path = ClaudeCode().user().miss().saved()
    assert explain(path, model="claude-haiku-4-5").lost_cost == pytest.approx(25_000 * 1.15 / 1e6)
    assert explain(path, "generic").lost_cost == pytest.approx(25_000 * 0.112 / 1e6)
    assert explain(path, model="mine").lost_cost is None
    assert cli("explain", path, "--keys").code == 2


def test_a_folder_without_logs_is_refused(cli, write):
    printed = cli("explain", write("notes/todo.txt", "Nothing.").parent)
    assert (printed.code, "there is no log in" in printed.err) == (2, True)


@pytest.mark.slow
def test_on_public_logs_half_of_the_dollars_lost_have_a_cause(corpus):
    found = explain(corpus / "corpus")
    index = json.loads((corpus / "corpus" / "index.json").read_text())
    assert found.logs == len(index)
    assert found.explained_share >= 0.5


def test_an_end_that_the_next_call_caches_is_no_stuck_marker():
    log = ClaudeCode().user().reply(30_000, 500, fresh=3_000)
    assert explain(log.user().reply(30_500, 4_000).saved()).findings == []


def test_a_marker_that_stays_behind_is_stuck():
    log = ClaudeCode().user().reply(30_000, 500, fresh=3_000)
    [found] = explain(log.user().reply(30_500, 100, fresh=4_000).saved()).findings
    assert (found.cause, found.reread_tokens) == ("marker-stuck", 3_000)


@pytest.mark.parametrize("pause", [10, 400])
@pytest.mark.parametrize("name", ["unavailable", "system_changed", "a_new_reason"])
def test_the_apis_own_reason_is_given(name, pause):
    [found] = explain(ClaudeCode().user(pause=pause).miss(**reason(name)).saved()).findings
    assert found.detail.count(f"cache_miss_reason is {name}") == 1


def test_people_read_requests_counted_from_one_and_one_figure_for_the_loss(cli):
    path = ClaudeCode().user(pause=400).miss().saved()
    printed = cli("explain", path, "--fail-on", "miss")
    assert "Request 3: miss, expiry, 7 min after request 2" in printed.out
    assert "first at request 3" in printed.err
    assert "$0.086" in printed.out and "$0.093" not in printed.out
    [miss] = outlast.explain(path)["misses"]
    assert (miss["request"], miss["previous"]) == (2, 1)
