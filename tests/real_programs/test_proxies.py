"""Plays the example program files with the real proxies, and the real AI SDK."""

import shutil
from pathlib import Path

import pytest

from real_programs.isolated import AGENTS
from support.playing import play
from support.programs import figures

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
# Every turn reads the same file and runs a command, and so adds about 1,500 tokens.
SCENARIO = """
    system: You maintain a service.
    files: {a.py: {tokens: 1000}}
    turns:
      - repeat: 8
        user: Check it again ({{turn}}).
        steps: [{read: a.py}, {run: pytest, output: {tokens: 400}}]
        reply: {tokens: 30}
"""
PRUNE_IN_PYTHON = """
    def arm(messages):
        '''Remove the tool calls and results that the last two messages do not mention.'''
        def ids(message):
            calls = message.get("tool_calls", [])
            return {call["id"] for call in calls} | {message.get("tool_call_id")} - {None}

        recent = set().union(*map(ids, messages[-2:]))
        return [message for message in messages if ids(message) <= recent]
"""


def example(name, extra=""):
    Path(name).write_text((EXAMPLES / name).read_text() + extra)
    return name


def last_prompt(played):
    assert played.end.status == "completed", played.end.message
    return played.steps[-1].prompt_tokens


@pytest.mark.quick
def test_prune_messages_has_the_figures_of_its_rule_in_python():
    shutil.copy(EXAMPLES / "prune_messages.mjs", ".")
    Path("node_modules").symlink_to(AGENTS / "ai-sdk/node_modules")
    arm = example("prune-messages.yaml")
    assert figures(play(SCENARIO, f"{arm}:last=1000")) == figures(play(SCENARIO))
    pruned = play(SCENARIO, f"{arm}:last=2")
    assert figures(pruned) == figures(play(SCENARIO, PRUNE_IN_PYTHON))
    assert last_prompt(pruned) < 1_500


@pytest.mark.quick
@pytest.mark.parametrize("api", ["chat", "anthropic", "responses"])
def test_cliff_is_prefix_until_it_compacts(api):
    arm = example("cliff.yaml", f"api: {api}\n")
    assert figures(play(SCENARIO, arm)) == figures(play(SCENARIO))
    compacted = play(SCENARIO, f"{arm}:threshold=8k")
    assert compacted.breaks
    assert last_prompt(compacted) < 8_000 < last_prompt(play(SCENARIO))


@pytest.mark.quick
def test_cliff_compacts_and_resends_a_prompt_that_is_too_long():
    assert play(SCENARIO, context_limit=8_000).end.status == "exhausted"
    played = play(SCENARIO, example("cliff.yaml"), context_limit=8_000)
    assert last_prompt(played) < 8_000
    assert len(played.steps) == 24


def test_toolrecall_replaces_seven_repeated_reads_without_a_break():
    arm = example("toolrecall.yaml")
    played = play(SCENARIO, arm)
    saved = last_prompt(play(SCENARIO)) - last_prompt(played)
    assert 7 * 900 < saved < 7 * 1_000
    assert (played.breaks, played.lost, played.total("rereads")) == ([], {}, 0)
    assert len(play(SCENARIO, f"{arm}:protect_last=2").breaks) == 7


def test_headroom_replaces_repeated_reads():
    played = play(SCENARIO, example("headroom.yaml"))
    assert last_prompt(played) < last_prompt(play(SCENARIO)) - 3_000
    assert {call.purpose for call in played.calls} == {"step"}


def test_headroom_pays_for_the_tool_that_it_adds():
    played = play(SCENARIO, example("headroom.yaml", "api: anthropic\n"), turns=1)
    assert "headroom_retrieve" in [tool["function"]["name"] for tool in played.requests[0]["tools"]]
    assert last_prompt(played) > last_prompt(play(SCENARIO, turns=1)) + 50
