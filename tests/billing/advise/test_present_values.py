import json
import os
from pathlib import Path

import pytest

import outlast
from outlast.billing.advise.agent_settings import AGENTS
from outlast.billing.advise.configuration import configured_values
from outlast.billing.advise.observed import ObservedSettings
from support import logs
from support.logs import save
from support.sessions import MODEL, session

SECRET = "sk-never-shown"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in [*os.environ]:
        if name.startswith(
            ("CLAUDE", "CODEX", "PI_", "GEMINI", "OPENCODE", "XDG", "QWEN", "CLINE")
        ):
            monkeypatch.delenv(name)
    monkeypatch.delenv("COPILOT_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def put(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding=encoding)


def configured(agent):
    found = configured_values(AGENTS[agent], AGENTS[agent].settings_for(["a/m-4.5"]))
    return {name: present.value for name, present in found.items()}


PI_RESERVE = "compaction.modelOverrides.a/m-4.5.reserveTokens"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("agent", "variable", "file", "text", "expected"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", "settings.json",
         '{"promptCacheTtl": "1h", "env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "200000"}}',
         {"promptCacheTtl": "1h", "autoCompactWindow": 200_000}),
        ("codex", "CODEX_HOME", "config.toml",
         'profile = "p"\ntool_output_token_limit = 1\n[profiles.p]\ntool_output_token_limit = 25',
         {"tool_output_token_limit": 25}),
        ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.jsonc",
         '{"$schema": "https://a/b", // why\n"compaction": {/* on */ "prune": true,},}',
         {"compaction.prune": True}),
        ("pi", "PI_CODING_AGENT_DIR", "settings.json",
         '{"compaction": {"enabled": true, "modelOverrides": {"a/m-4.5": {"reserveTokens": 7}}}}',
         {PI_RESERVE: 7}),
        ("gemini-cli", "GEMINI_CLI_HOME", ".gemini/settings.json",
         '{"tools": {"truncateToolOutputThreshold": 5000}}',
         {"tools.truncateToolOutputThreshold": 5_000}),
    ],
)  # fmt: skip
def test_each_agents_file_is_read_in_its_own_folder_and_syntax(
    monkeypatch, agent, variable, file, text, expected, encoding
):
    put(f"elsewhere/{file}", text, encoding)
    assert configured(agent) == {}
    monkeypatch.setenv(variable, "~/elsewhere")
    assert configured(agent) == expected


@pytest.mark.parametrize("text", [f'{{"key": {SECRET}', f'{{"key": "{SECRET}é"}}'])
def test_a_damaged_file_is_named_and_none_of_it_is_shown(caplog, text):
    put(".claude/settings.json", text, "latin-1")
    assert configured("claude-code") == {}
    warning = caplog.text
    assert "~/.claude/settings.json" in warning and "never" not in warning


def test_a_value_that_the_setting_cannot_have_is_not_taken():
    values = {"promptCacheTtl": SECRET, "autoCompactWindow": True, "bashOutputMaxChars": [4_000]}
    put(".claude/settings.json", json.dumps(values))
    assert configured("claude-code") == {}


def test_a_setting_that_is_configured_already_is_not_advised_unless_logs_are_named(cli):
    log = save(".claude/projects/app/s.jsonl", session([600] * 3))
    put(".claude/settings.json", json.dumps({"promptCacheTtl": "1h", "env": {"KEY": SECRET}}))
    result = outlast.advise.result(jobs=1)
    assert json.loads(result.render("json"))["agents"][0]["advice"] == []
    assert "promptCacheTtl is already 1h in ~/.claude/settings.json" in result.render("table")
    assert SECRET not in result.render("json") + result.render("table")
    assert outlast.advise(log, jobs=1)["agents"][0]["advice"][0]["value"] == "1h"


def test_a_lifetime_that_the_newest_session_has_is_not_advised_again():
    save("all/old.jsonl", session([600] * 3, name="old"))
    save("all/new.jsonl", session([600] * 4, 3600, name="new"))
    [agent] = outlast.advise("all", jobs=1)["agents"]
    lifetime = agent["not_advised"][0]
    assert (agent["advice"], lifetime["now"], lifetime["already_set"]) == ([], "1h", True)


def test_a_pi_log_without_pings_does_not_show_that_warming_is_off():
    lines = logs.pi()
    for line in lines[1:]:
        line["message"] |= {"model": MODEL, "provider": "anthropic"}
    [agent] = outlast.advise(save("pi.jsonl", lines), jobs=1)["agents"]
    present = {each["setting"]: (each["now"], each["options"]) for each in agent["not_advised"]}
    assert present["cacheWarming"] == ("idle", [])
    assert f"compaction.modelOverrides.anthropic/{MODEL}.reserveTokens" in present


@pytest.mark.parametrize(
    ("compacts_at", "now"), [(None, 244_800), (243_000, 244_800), (98_000, 100_000)]
)
def test_codexs_trigger_is_nine_tenths_of_the_window_unless_it_compacted_sooner(compacts_at, now):
    seen = ObservedSettings("", "m", None, None, 258_400, compacts_at, 0, 0, 0, pings=False)
    assert AGENTS["codex"].settings[0].now(seen) == now
