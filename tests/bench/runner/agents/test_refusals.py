import json
import socket

import pytest

from outlast import bundled
from outlast.bench.plugins.arm_settings import settings_of
from outlast.bench.plugins.arm_spec import installed_arm, resolve_arm
from outlast.errors import InputError
from support.agents import TOOLS, agent_file
from support.programs import program

MODELLED = ("claude-code", "codex", "gemini-cli", "opencode", "pi")
TURNS = [{"user": "Hello.", "reply": "Hello."}]


@pytest.fixture(autouse=True)
def _no_agent_on_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))


def test_a_missing_agent_says_how_to_install_it_and_the_other_arms_finish(cli):
    ran = cli("run", "smoke", "--arm", "real-pi", "--arm", "prefix", "--format", "json")
    missing, prefix = ran.json["trials"]
    assert "Install it with `npm install -g @earendil-works/pi-coding-agent`" in missing["message"]
    assert (missing["status"], prefix["status"]) == ("error", "completed")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run smoke --arm real-pi+dedupe-reads", "cannot be chained"),
        ("run smoke --arm dedupe-reads+real-pi", "cannot be chained"),
        ("tune smoke --arm real-pi", "Compare its settings with `outlast run`"),
        ("run names-it.yaml", "runs only if the user names it"),
        ("run log.yaml --arm real-pi", "cannot replay log"),
        ("run smoke --arm real-pi:cacheWarming=on", "'idle' or 'off'"),
        ("run smoke --arm real-pi --provider edits.yaml", "not simulated for an agent"),
        ("run smoke --arm real-pie", "real-pi"),
    ],
)
def test_what_an_agent_cannot_do_is_refused_before_anything_runs(cli, write, command, message):
    write("names-it.yaml", json.dumps({"arms": ["real-pi"], "turns": TURNS}))
    write("log.yaml", json.dumps({"imported_from": "pi", "turns": TURNS}))
    edits = {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}
    write("edits.yaml", json.dumps({"api": "anthropic", "body": edits}))
    ran = cli(*command.split())
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err


@pytest.mark.slow
def test_an_edit_by_the_server_ends_the_trial_and_is_not_ignored(cli):
    ran = cli("run", "smoke", "--arm", agent_file("server-edits"), "--format", "json")
    [trial] = ran.json["trials"]
    assert (trial["status"], "`context_management`" in trial["message"]) == ("error", True)


def test_a_live_run_is_refused(cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        ran = cli("run", "smoke", "--arm", "real-pi", "--base-url", url, "--model", "m")
    assert (ran.code, "never a real one" in ran.err) == (2, True)


@pytest.mark.parametrize("name", MODELLED)
def test_a_real_agent_has_the_settings_and_the_summary_size_of_its_model(name):
    file = resolve_arm(f"real-{name}").agent.file
    model = installed_arm(name).parts[0]
    defaults = {key: p.default for key, p in settings_of(model.definition()).items()}
    defaults.pop("collapse", None)  # It chooses the version of Gemini CLI that is modelled.
    assert file.settings == defaults
    assert file.summary_tokens == model.origin.execute().SUMMARY_TOKENS


def test_the_six_agents_are_bundled():
    assert set(bundled.agents()) == {f"real-{name}" for name in (*MODELLED, "omp")}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"driver": "acp"}, "only a coding agent has this driver"),
        ({"driver": "command", "tools": TOOLS}, "Add `resume`"),
        ({"driver": "acp", "tools": TOOLS, "done": {}}, "only `driver: lines` has `done`"),
        ({"prompt": {"text": "{{usr}}"}}, "Did you mean 'user'"),
        ({"tools": TOOLS | {"run": {"name": "sh", "input": "{{path}}"}}}, "not filled in here"),
        ({"tools": TOOLS | {"run": {"name": "sh"}}}, "takes `arguments` or `input`"),
        ({"summary_calls": "("}, "no regular expression"),
        ({"summary_format": "<summary>"}, "Add {{summary}}"),
    ],
)
def test_a_mistake_in_an_agents_file_is_named(keys, message):
    with pytest.raises(InputError) as refused:
        resolve_arm(program("agent", ["agent"], **keys))
    assert message in str(refused.value)
