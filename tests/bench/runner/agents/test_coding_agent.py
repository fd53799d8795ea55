import pytest

from support.agents import SUB_AGENT, TOOLS, check_stays_inside, coding_agent_file, command
from support.playing import play
from support.programs import SCENARIO

DELEGATING = """
    files: {a.py: {tokens: 100}}
    turns:
      - user: Look.
        steps: [{agent: {task: Read it., steps: [{read: a.py}], reply: {tokens: 20}}}]
        reply: Seen.
      - {user: And now?, restart: true, reply: Nothing.}
"""


def test_a_scenario_cannot_reach_outside_the_workspace(tmp_path):
    check_stays_inside(lambda scenario: play(scenario, coding_agent_file()), tmp_path / "outside")


@pytest.mark.slow
def test_numbered_lines_count_as_the_file_and_a_cleared_one_is_read_again():
    played = play(SCENARIO, coding_agent_file())
    assert played.prompts[1][-1]["content"].startswith("   1\t")
    assert (played.breaks, played.lost, played.total("rereads")) == ([], {}, 0)
    assert (played.steps[-1].kept, played.steps[-1].dropped) == (1, ())
    # Its four tools have a hundred words each.
    assert 400 < played.end.agent.opening_tokens < 520
    clearing = play(SCENARIO, coding_agent_file("coding,clear"))
    assert (clearing.lost, clearing.total("rereads")) == ({}, 1)


@pytest.mark.slow
@pytest.mark.parametrize("has_tool", [True, False])
def test_a_sub_agent_is_its_own_or_a_new_process_and_a_restart_resumes(has_tool):
    tools = TOOLS | SUB_AGENT if has_tool else TOOLS
    played = play(DELEGATING, coding_agent_file(tools=tools, resume=command("coding,resume")))
    names = ["main", "main/agent-2", "main/agent-2", "main", "main"]
    assert [call.conversation for call in played.calls] == names
    assert ("You help." in played.requests[1]["messages"][0]["content"]) == has_tool
    assert len(played.end.warnings) == (0 if has_tool else 1)
    assert (played.breaks, played.lost, played.steps[-1].kept) == ([], {}, 1)


@pytest.mark.slow
def test_an_agent_may_be_a_command_for_each_turn():
    arm = coding_agent_file("coding,once", driver="command", resume=command("coding,once,resume"))
    played = play(SCENARIO, arm)
    assert (played.end.status, len(played.steps), played.breaks) == ("completed", 6, [])


@pytest.mark.slow
def test_a_tool_that_does_not_work_is_an_error_and_no_loss():
    broken = TOOLS | {"read": {"name": "shell", "arguments": {"command": "echo Unknown tool."}}}
    end = play(SCENARIO, coding_agent_file(tools=broken)).end
    assert end.status == "error"
    assert 'did not read a file when the model asked it to. The result was "Unknown' in end.message
    idle = TOOLS | {"edit": {"name": "shell", "arguments": {"command": "echo Refused."}}}
    [warning] = play(SCENARIO, coding_agent_file(tools=idle)).end.warnings
    assert "refused an edit" in warning


@pytest.mark.slow
def test_its_run_is_not_replayed(cli):
    arm = coding_agent_file()
    assert cli("run", "smoke", "--turns", 1, "--arm", arm, "--out", "run").code == 0
    replayed = cli("run", "--replay", "run", "--arm", arm)
    assert replayed.code != 0
    assert "cannot be replayed or resumed" in replayed.err


@pytest.mark.slow
def test_an_agent_may_speak_acp_and_loads_its_session_after_a_restart():
    played = play(DELEGATING, coding_agent_file("coding,acp", TOOLS | SUB_AGENT, driver="acp"))
    assert (played.end.status, len(played.steps)) == ("completed", 5)
    assert (played.breaks, played.end.warnings) == ([], [])


@pytest.mark.slow
def test_an_opening_that_does_not_fit_is_still_measured():
    end = play(SCENARIO, coding_agent_file(quiet=True), context_limit=300).end
    assert end.status == "exhausted"
    assert end.agent.opening_tokens > 400
