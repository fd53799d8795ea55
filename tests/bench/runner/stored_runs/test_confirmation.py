"""A run folder alone never runs code, sends a call or sends an outside file."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from aiohttp import web

from outlast import bundled
from outlast.llm.providers.load import load_provider
from outlast.llm.server.app import make_app
from support.serving import hosting

CHAT = """
    arms: [prefix]
    turns:
      - {repeat: 3, user: {tokens: 20}, reply: {tokens: 10}}
"""
MARKING_ARM = """
    import os
    open(os.environ["MARKER"], "w").close()

    def arm(messages, most=9):
        return messages
"""


class Endpoint:
    """A simulated model that notes the key of each call, and refuses the second."""

    def __init__(self):
        self.keys = []
        self.app = make_app(load_provider())
        self.app.middlewares.append(self._listen)

    @web.middleware
    async def _listen(self, request, handler):
        self.keys.append(request.headers.get("Authorization"))
        if len(self.keys) == 2:
            return web.json_response({"error": {"message": "Invalid API key."}}, status=401)
        return await handler(request)


@pytest.fixture
def endpoint(write, monkeypatch):
    write("chat.yaml", CHAT)
    monkeypatch.setenv("MY_KEY", "mine-123456")
    monkeypatch.setenv("OTHER_KEY", "other-123456")
    endpoint = Endpoint()
    with hosting(endpoint.app) as address:
        endpoint.url = f"{address}/v1"
        yield endpoint


@pytest.fixture
def marker(tmp_path, monkeypatch):
    """A file that appears whenever the arm's code is run."""
    monkeypatch.setenv("MARKER", str(tmp_path / "marker"))
    return tmp_path / "marker"


def offered(printed):
    """The arguments of the last command that the message gives."""
    return shlex.split(printed.err[printed.err.rindex("outlast run --") :].splitlines()[0])[1:]


def tamper(change, folder="run"):
    manifest = json.loads(Path(folder, "run.json").read_text())
    change(manifest)
    Path(folder, "run.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("flag", ["--resume", "--replay"])
@pytest.mark.parametrize(
    "arm",
    ["my arm.py", "mine:arm", "dedupe-reads+./mine.py:most=3"],
    ids=["file", "module", "chain"],
)
def test_an_own_arm_runs_only_when_it_is_named_again(cli, write, marker, flag, arm):
    write("chat.yaml", CHAT), write("mine.py", MARKING_ARM), write("my arm.py", MARKING_ARM)
    assert cli("run", "chat.yaml", "--arm", "prefix", "--arm", arm, "--out", "run").code == 0
    marker.unlink()
    refused = cli("run", flag, "run")
    assert refused.code == 2 and not marker.exists()
    assert offered(refused) == ["run", flag, "run", "--arm", arm]
    assert cli(*offered(refused)).code == 0 and marker.exists()
    assert cli("run", flag, "run", "--arm", arm, "--arm", "prefix").code == 0
    assert cli("run", flag, "run", "--arm", arm, "--arm", "summarise").code == 2


def test_an_arm_that_only_the_settings_name_is_not_run(cli, write, marker):
    write("chat.yaml", CHAT), write("mine.py", MARKING_ARM)
    cli("run", "chat.yaml", "--out", "run")
    tamper(lambda manifest: manifest["settings"].update(arms=["prefix", "mine.py"]))
    assert cli("run", "--replay", "run").code == 2 and not marker.exists()


def test_a_named_arm_is_the_users_file_and_not_the_one_beside_the_folder(
    cli, write, marker, monkeypatch, tmp_path
):
    write("theirs/chat.yaml", CHAT), write("theirs/mine.py", MARKING_ARM)
    monkeypatch.chdir("theirs")
    cli("run", "chat.yaml", "--arm", "mine.py", "--out", "run")
    monkeypatch.chdir(tmp_path)
    marker.unlink()
    refused = cli("run", "--replay", "theirs/run", "--arm", "mine.py")
    assert refused.code == 2 and not marker.exists()
    write("mine.py", "def arm(messages):\n    return messages\n")
    assert cli("run", "--replay", "theirs/run", "--arm", "mine.py").code == 0
    assert not marker.exists()
    assert offered(refused)[-1] == str(tmp_path / "theirs/mine.py")
    assert cli(*offered(refused)).code == 0 and marker.exists()


def test_a_live_run_is_told_its_address_and_key_again(cli, endpoint):
    address, key = ("--base-url", endpoint.url), ("--api-key-env", "MY_KEY")
    stopped = cli("run", "chat.yaml", *address, *key, "--out", "run")
    assert offered(stopped) == ["run", "--resume", "run", *address, *key]
    for flags in ((), ("--live",), address, key, ("--live", *key)):
        refused = cli("run", "--resume", "run", *flags)
        assert refused.code == 2 and offered(refused) == offered(stopped)
    assert f"{endpoint.url} with the key in MY_KEY" in refused.err
    assert cli("run", "--resume", "run", *address, "--api-key-env", "OTHER_KEY").code == 2
    assert cli("run", "--resume", "run", "--base-url", f"{endpoint.url}/v2", *key).code == 2
    assert len(endpoint.keys) == 2
    assert cli(*offered(stopped)).code == 0
    assert endpoint.keys == ["Bearer mine-123456"] * 4


def test_a_finished_live_run_needs_no_flag_and_no_key(cli, endpoint, monkeypatch):
    flags = ("--base-url", endpoint.url, "--api-key-env", "MY_KEY")
    assert cli("run", "chat.yaml", "--turns", 1, *flags, "--out", "run").code == 0
    monkeypatch.delenv("MY_KEY")
    assert cli("run", "--resume", "run").code == cli("run", "--replay", "run").code == 0
    assert len(endpoint.keys) == 1


def test_a_profile_file_is_named_again(cli, endpoint, write):
    write("p.yaml", f"{{base_url: '{endpoint.url}', api_key_env: MY_KEY, headers: {{X-A: b}}}}")
    cli("run", "chat.yaml", "--provider", "p.yaml", "--live", "--out", "run")
    refused = cli("run", "--resume", "run", "--live")
    assert refused.code == 2 and len(endpoint.keys) == 2
    assert offered(refused) == ["run", "--resume", "run", "--live", "--provider", "p.yaml"]
    assert cli(*offered(refused)).code == 0 and len(endpoint.keys) == 4


@pytest.fixture
def bundled_run(cli, endpoint, write, monkeypatch):
    """An unfinished run of a bundled provider, whose own address is the mock's."""
    profile = write("home.yaml", f"{{base_url: '{endpoint.url}', api_key_env: MY_KEY}}")
    profiles = {**bundled.providers(), "home": profile}
    monkeypatch.setattr(bundled, "providers", lambda: profiles)
    cli("run", "chat.yaml", "--provider", "home", "--live", "--out", "run")


def test_live_is_enough_for_a_bundled_providers_own_address(cli, endpoint, bundled_run):
    refused = cli("run", "--resume", "run")
    assert offered(refused) == ["run", "--resume", "run", "--live"] and len(endpoint.keys) == 2
    assert cli(*offered(refused)).code == 0 and len(endpoint.keys) == 4


@pytest.mark.parametrize("edited", ["base_url", "api_key_env"])
def test_live_does_not_confirm_an_edited_address_or_key(cli, endpoint, bundled_run, edited):
    value = {"base_url": f"{endpoint.url}/elsewhere", "api_key_env": "OTHER_KEY"}[edited]
    tamper(lambda manifest: manifest["providers"]["home"].update({edited: value}))
    refused = cli("run", "--resume", "run", "--live")
    assert refused.code == 2 and value in refused.err and len(endpoint.keys) == 2


def test_a_stored_model_of_a_log_does_not_choose_the_key(cli, endpoint, bundled_run):
    other = {"base_url": endpoint.url, "api_key_env": "OTHER_KEY"}
    tamper(lambda manifest: manifest["scenarios"]["chat"].update(models={"home": {"": other}}))
    assert cli("run", "--resume", "run", "--live").code == 0
    assert set(endpoint.keys) == {"Bearer mine-123456"}


def test_outside_files_are_allowed_again(cli, endpoint, write, monkeypatch):
    write("notes.txt", "Private notes.")
    write("project/chat.yaml", CHAT + "    system: {file: ../notes.txt}\n")
    monkeypatch.chdir("project")
    address = ("--base-url", endpoint.url)
    cli("run", "chat.yaml", *address, "--allow-outside-files", "--out", "run")
    refused = cli("run", "--resume", "run", *address)
    assert refused.code == 2 and "notes.txt" in refused.err and len(endpoint.keys) == 2
    assert offered(refused) == ["run", "--resume", "run", *address, "--allow-outside-files"]
    assert cli(*offered(refused)).code == 0


def test_the_offered_command_takes_no_cap_from_the_folder(cli, endpoint):
    flags = ("--base-url", endpoint.url, "--price", "1,1,1", "--max-cost", "900")
    assert offered(cli("run", "chat.yaml", *flags, "--out", "run"))[3:] == [*flags[:-1], "900.0"]
    assert "--max-cost" not in offered(cli("run", "--resume", "run"))


def test_a_run_goes_on_from_another_directory(cli, endpoint, write, monkeypatch, tmp_path):
    write("a/p.yaml", f"base_url: {endpoint.url}")
    write("a/mine.py", "def arm(messages):\n    return messages\n")
    shutil.move("chat.yaml", "a")
    monkeypatch.chdir("a")
    cli("run", "chat.yaml", "--arm", "mine.py", "--provider", "p.yaml", "--live", "--out", "run")
    monkeypatch.chdir(tmp_path)
    assert cli(*offered(cli("run", "--resume", "a/run"))).code == 0
    assert len(endpoint.keys) == 4


@pytest.mark.parametrize("ending", ["/v1", ""])
def test_a_resume_confirms_the_address_on_the_api_that_the_run_spoke(cli, endpoint, ending):
    """The run's settings name no API, as when chat was the profile's default at this address."""
    flags = ("--provider", "anthropic", "--base-url", endpoint.url.removesuffix("/v1") + ending)
    flags += ("--max-total-tokens", 0)
    assert cli("run", "chat.yaml", *flags, "--api", "chat", "--out", "run").code == 3
    tamper(lambda manifest: manifest["settings"].update(api=None))
    resumed = cli("run", "--resume", "run", *flags)
    assert resumed.code == 3 and "stopped by --max-total-tokens 0" in resumed.err
