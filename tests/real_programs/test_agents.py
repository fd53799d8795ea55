"""Plays the bundled real agents, and the example agent on the real AI SDK."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest

from real_programs.isolated import AGENTS
from support.agents import check_stays_inside
from support.playing import play
from support.programs import PYTHON_CLEAR, SCENARIO, figures

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
PACKAGES = {
    "pi": "@earendil-works/pi-coding-agent",
    "claude-code": "@anthropic-ai/claude-code",
    "codex": "@openai/codex",
    "opencode": "opencode-ai",
    "gemini-cli": "@google/gemini-cli",
    "omp": "@oh-my-pi/pi-coding-agent",
}
each_agent = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.quick] * (name == "pi")) for name in PACKAGES]
)


def installed_version(name):
    package = AGENTS / name / "node_modules" / PACKAGES[name] / "package.json"
    return json.loads(package.read_text())["version"]


def play_to_the_end(scenario, name):
    """Play a scenario, and check that each of its steps got one call of its own."""
    played = play(scenario, f"real-{name}", "anthropic")
    assert played.end.status == "completed", played.end.message
    scripted = play(scenario, context_limit=10_000_000).steps
    assert [call.step for call in played.steps] == [call.step for call in scripted]
    # A side call in a step's place would lack the conversation's tools.
    first = {call.conversation: call for call in reversed(played.steps)}
    assert all(
        call.tool_manifest_hash == first[call.conversation].tool_manifest_hash
        for call in played.steps
    )
    assert played.end.agent.version == installed_version(name)
    return played


@pytest.mark.quick
def test_the_ai_sdk_agent_has_the_figures_of_its_rule_in_python():
    shutil.copy(EXAMPLES / "ai_sdk_agent.mjs", ".")
    arm = shutil.copy(EXAMPLES / "ai-sdk-agent.yaml", ".")
    Path("node_modules").symlink_to(AGENTS / "ai-sdk/node_modules")
    assert figures(play(SCENARIO, f"{arm}:keep=1000")) == figures(play(SCENARIO))
    clearing = play(SCENARIO, f"{arm}:keep=1")
    assert figures(clearing) == figures(play(SCENARIO, PYTHON_CLEAR))
    assert clearing.total("rereads") == 1


@each_agent
def test_it_plays_a_working_day_and_loses_nothing(name):
    played = play_to_the_end("agent-day", name)
    assert played.lost == {}
    assert "summary" not in {call.purpose for call in played.calls}


@each_agent
def test_it_plays_work_that_fills_its_window_several_times(name):
    played = play_to_the_end("long-refactor", name)
    assert len(played.steps) >= 100
    assert len(played.breaks) >= 3


@each_agent
def test_a_scenario_cannot_reach_outside_its_workspace(name, tmp_path):
    check_stays_inside(partial(play, arm=f"real-{name}"), tmp_path / "outside")
