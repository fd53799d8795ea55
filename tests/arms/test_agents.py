"""Real agents' policies, each against the rule that it models."""

import json

import pytest

from outlast.bench.plugins.built_in.agent_tool_results import AGENTS
from support.playing import play

WORK = """
    context_limit: 200k
    turns:
      - repeat: 11
        user: {tokens: 50}
        steps: [{run: make, output: {tokens: 4000}}]
        reply: {tokens: 15000}
"""
HOURLY = "claude-code:promptCacheTtl=1h"
PAUSES = """
    system: {tokens: 20000}
    turns:
      - {user: Go., reply: Done.}
      - {idle: %s, user: More., reply: Done.}
"""


def purposes(played):
    return [call.purpose for call in played.calls]


@pytest.mark.parametrize(
    ("arm", "trigger"),
    [
        ("claude-code:autoCompactWindow=100k", 67_000),
        ("codex:model_auto_compact_token_limit=50k", 50_000),
        ("opencode:compaction.reserved=150k", 50_000),
        ("pi:compaction.reserveTokens=150k", 50_000),
        ("gemini-cli:model.compressionThreshold=0.25", 50_000),
    ],
)
def test_each_compacts_once_its_own_trigger_is_passed(arm, trigger):
    played = play(WORK, arm, turns=5)
    before = played.calls[: purposes(played).index("summary")]
    assert trigger - 15_100 < before[-1].prompt_tokens <= trigger
    assert (played.end.status, played.lost) == ("completed", {})
    assert (played.steps[-1].forgotten == 0) == arm.startswith("codex")


def last_result(scenario, arm, **settings):
    return play(scenario, arm, **settings).prompts[-1][-1]["content"]


@pytest.mark.parametrize("cap", [4_000, 20_000])
def test_claude_code_previews_an_output_over_its_cap(cap):
    whole = last_result(WORK, "prefix", turns=1)
    assert last_result(WORK, f"claude-code:bashOutputMaxChars={cap}", turns=1) == whole[:2_200]


@pytest.mark.parametrize(
    ("arm", "length", "head"),
    [
        ("opencode:max_bytes=4000", 4_000, 0),
        ("gemini-cli:truncateToolOutputThreshold=4000", 4_000, 800),
        ("codex:tool_output_token_limit=2500", 12_000, 6_000),
    ],
)
def test_each_keeps_its_own_ends_of_a_long_output(arm, length, head):
    whole, cut = (last_result(WORK, name, turns=1) for name in ("prefix", arm))
    start, end = cut.split("\n[…]\n")
    assert (whole.startswith(start), whole.endswith(end)) == (True, True)
    assert (len(start), len(cut)) == (pytest.approx(head, abs=5), length)


@pytest.mark.parametrize(
    ("arm", "step", "sent"),
    [
        ("claude-code", "{read: a.py}", "1\tone\n2\ttwo"),
        ("opencode", "{read: a.py}", "1: one\n2: two"),
        ("pi", "{read: a.py}", "one\ntwo"),
        ("claude-code", "{read: a.py, output: as logged}", "as logged"),
    ],
)
def test_lines_are_numbered_once_and_the_file_still_counts_as_read(arm, step, sent):
    scenario = f"""
        files: {{a.py: "one\\ntwo"}}
        turns:
          - {{user: Go., steps: [{step}, {{edit: a.py, change: three}}], reply: Done.}}
    """
    played = play(scenario, arm)
    results = [message["content"] for message in played.prompts[-1] if message["role"] == "tool"]
    assert (results[0], purposes(played), played.lost) == (sent, ["step"] * 3, {})


READS = """
    context_limit: 100k
    files: {a.py: {tokens: 5000}}
    turns:
      - {user: First., reply: {tokens: 56000}}
      - user: Second.
        steps: [{run: make, output: {tokens: 4000}}, {read: a.py}, {edit: a.py, change: three}]
        reply: Done.
"""


def test_claude_code_keeps_its_summary_and_the_newest_step_alone():
    played = play(READS, "claude-code")
    # The 65,000 tokens pass the 67,000 only because the read is estimated from its characters.
    assert purposes(played) == ["step", "step", "step", "summary", "step", "step"]
    roles = [message["role"] for message in played.prompts[-2]]
    assert (roles[-3:], roles.count("user"), played.lost) == (["user", "assistant", "tool"], 1, {})


def test_codex_keeps_the_users_words_and_must_read_the_file_again():
    played = play(READS, "codex:model_auto_compact_token_limit=64k")
    assert purposes(played) == ["step", "step", "step", "summary", "reread", "step", "step"]
    assert (played.steps[-1].forgotten, played.lost) == (0, {})


def test_opencode_goes_by_the_usage_of_its_last_call():
    played = play(READS, "opencode:reserved=36k")
    assert purposes(played) == ["step", "step", "step", "step", "summary", "step"]
    assert played.calls[3].prompt_tokens > 64_000


def test_pi_gives_the_start_of_a_split_turn_a_summary_of_its_own():
    played = play(READS, "pi:reserveTokens=36k,keepRecentTokens=8k")
    assert purposes(played) == ["step", "step", "step", "summary", "summary", "step", "step"]
    assert played.lost == {}


@pytest.mark.parametrize(("tokens", "compacts"), [(240_000, False), (245_000, True)])
def test_codex_takes_a_logs_window_for_272_000(tokens, compacts):
    turns = f"[{{user: Go., reply: {{tokens: {tokens}}}}}, {{user: More., reply: Done.}}]"
    played = play(f"context_limit: 258400\nturns: {turns}", "codex")
    assert ("summary" in purposes(played)) == compacts


@pytest.mark.parametrize(("tokens", "pings"), [(190_000, False), (195_000, True)])
def test_pi_pings_only_if_it_expects_to_save_five_cents(tokens, pings):
    # A million tokens should save 0.15 * (2.5 - 0.1) - 0.1 = $0.26, so $0.05 takes 192,308.
    scenario = PAUSES.replace("20000", str(tokens)) % "10m"
    played = play(scenario, "pi", "anthropic", context_limit=1_000_000)
    assert ("ping" in purposes(played)) == pings


def test_gemini_cli_collapses_older_results_once_the_history_has_256_kib():
    # An output has about 51,000 characters, so the sixth that is sent passes 262,144.
    scenario = """
        context_limit: 1M
        turns: [{repeat: 7, user: Go., steps: [{tool: get, output: {tokens: 9000}}], reply: Done.}]
    """
    played = play(scenario, "gemini-cli:protectionThresholdTokens=1M")
    sizes = [len(sent["content"]) for sent in played.prompts[-1] if sent["role"] == "tool"]
    assert [2_048 < size < 2_200 for size in sizes] == [True] * 3 + [False] * 4
    assert played.breaks == [13]


def test_a_lifetime_is_asked_for_and_paid_for():
    usual, hourly = (play(PAUSES % "10m", arm, "anthropic") for arm in ("prefix", HOURLY))
    assert (usual.calls[1].cached_tokens, hourly.calls[1].cached_tokens > 20_000) == (0, True)
    assert hourly.calls[0].input_cost / usual.calls[0].input_cost == pytest.approx(1.6, rel=1e-3)
    assert '"ttl": "1h"' in json.dumps(hourly.requests[0])


@pytest.mark.parametrize(
    ("pause", "pings", "warm"), [("4m", 0, True), ("10m", 2, True), ("2h", 6, False)]
)
def test_keep_warm_pings_every_270_seconds_for_half_an_hour(pause, pings, warm):
    played = play(PAUSES % pause, "keep-warm", "anthropic")
    assert purposes(played) == ["step", *["ping"] * pings, "step", *["ping"] * 6]
    assert all(call.cached_tokens > 20_000 and call.cost for call in played.calls[1 : pings + 1])
    assert (played.steps[-1].cached_tokens > 20_000) == warm


COMPACTS = """
    turns:
      - {repeat: 4, user: Go., steps: [{run: make, output: {tokens: 2000}}], reply: Done.}
      - {compact: {at_tokens: 8000}, user: Go., reply: Done.}
      - {repeat: 12, user: Go., steps: [{run: make, output: {tokens: 2000}}], reply: Done.}
"""


@pytest.mark.parametrize(
    ("arm", "turns"),
    [
        ("prefix", [5]),
        ("truncate-outputs:max_tokens=1000", [5]),
        ("truncate-outputs:max_tokens=560", [15]),
        ("sliding-window:budget=7000", []),
    ],
)
def test_an_automatic_compaction_waits_until_the_arm_is_as_large(arm, turns):
    assert [call.turn for call in play(COMPACTS, arm).calls if call.purpose == "compact"] == turns


def test_a_file_that_the_shell_prints_is_cut_too_and_so_is_fetched_again():
    step = "{read: a.py, tool: exec_command, output: {tokens: 3000}}"
    scenario = f"turns:\n  - {{user: Go., steps: [{step}], reply: Done.}}"
    played = play(scenario, "codex:tool_output_token_limit=1000")
    assert (purposes(played), played.lost) == (["step", "reread", "step"], {})


def test_gemini_cli_shows_an_edits_new_text_unless_a_log_has_its_result():
    def result(step):
        scenario = f"files: {{a.py: old}}\nturns: [{{user: Go., steps: [{step}], reply: Done.}}]"
        return last_result(scenario, "gemini-cli")

    assert "new text" in result("{edit: a.py, change: new text}")
    assert result("{edit: a.py, change: new text, output: as logged}") == "as logged"


def test_gemini_cli_checks_its_summary_with_a_second_call():
    played = play(WORK, "gemini-cli:compressionThreshold=0.25", turns=5)
    first, second = (call for call in played.calls if call.purpose == "summary")
    assert second.prompt_tokens - first.prompt_tokens == pytest.approx(2_000, abs=50)


def test_opencode_prunes_between_turns_and_spares_the_last_two():
    # Of outputs of about 45,000 characters, three fit in 160,000, and two more pass 80,000.
    scenario = """
        context_limit: 1M
        turns: [{repeat: 8, user: Go., steps: [{run: make, output: {tokens: 8000}}], reply: Done.}]
    """
    played = play(scenario, "opencode:prune=true")
    sizes = [len(sent["content"]) for sent in played.prompts[-1] if sent["role"] == "tool"]
    assert ([size < 100 for size in sizes], played.breaks) == ([True] * 2 + [False] * 6, [15])


@pytest.mark.slow
@pytest.mark.parametrize("arm", AGENTS)
@pytest.mark.parametrize("style", ["native", "inline"])
def test_each_outlasts_a_window_far_smaller_than_its_agent_expects(arm, style):
    scenario = f"""
        tool_style: {style}
        context_limit: 32k
        files: {{a.py: {{tokens: 2000}}}}
        turns:
          - repeat: 12
            user: Go on ({{{{turn}}}}).
            steps: [{{read: a.py}}, {{run: make, output: {{tokens: 2000}}}}, {{edit: a.py}}]
            reply: {{tokens: 300}}
    """
    played = play(scenario, arm)
    assert (played.end.status, played.lost) == ("completed", {})
    assert "summary" in purposes(played)
