"""Hidden files are sent only with --allow-outside-files."""

from pathlib import Path

import pytest

from outlast.bench.scenario.load import load_scenario
from support.serving import serving


@pytest.fixture
def including(write, monkeypatch):
    """Writes a scenario that includes a file, in a project that lies in a hidden folder."""
    for name in (".env", ".git/config", "prompt.md", "s/own.md", ".ci/own.md", "vault/key"):
        write(f".work/project/{name}", "text")
    monkeypatch.chdir(".work/project")
    links = {"link": ".env", "folder": ".git", ".vault": "vault", "via": ".vault/key"}
    for name, target in (links | {"plain": "prompt.md"}).items():
        Path(name).symlink_to(target)

    def scenario(name, folder="s"):
        text = f"system: {{file: '{name}'}}\nturns: [{{user: Hi, reply: Hello}}]"
        return write(f".work/project/{folder}/s.yaml", text)

    return scenario


@pytest.mark.parametrize(
    "name", [".env", ".git/config", "link", "folder/config", ".vault/key", "via", "s/../.env"]
)
def test_a_hidden_file_needs_the_flag(including, name):
    workload = load_scenario(including(f"../{name}"))
    [entry] = workload.outside
    assert entry.endswith(name) and workload.hidden == (entry,)


@pytest.mark.parametrize("name", ["./own.md", "../prompt.md", "../plain", "../.git/../prompt.md"])
@pytest.mark.parametrize("folder", ["s", ".ci"])
def test_a_project_or_a_scenario_may_lie_in_a_hidden_folder(including, monkeypatch, name, folder):
    scenario = including(name, folder)
    assert load_scenario(scenario).outside == ()
    monkeypatch.chdir("../..")
    assert bool(load_scenario(scenario).outside) == name.startswith("..")


def test_a_live_run_sends_a_hidden_file_only_when_allowed(cli, including):
    calls = []
    with serving(on_call=calls.append) as url:
        run = ("run", including("../.env"), "--arm", "prefix", "--base-url", url)
        refused = cli(*run)
        assert (refused.code, calls) == (2, []) and "--allow-outside-files" in refused.err
        assert cli(*run, "--allow-outside-files").code == 0 and calls
