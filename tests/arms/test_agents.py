"""Real agents' policies, each against the rule that it models."""

import json

import pytest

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


def test_an_output_is_cut_to_the_agents_cap():
    played = play(WORK, "claude-code:bashOutputMaxChars=4000", turns=1)
    assert 3_990 < len(played.prompts[-1][-1]["content"]) <= 4_000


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
