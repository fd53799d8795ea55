import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from outlast import bundled
from outlast.cli import outlast as commands


def test_help_imports_nothing_heavy():
    code = "import sys; from outlast.cli import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "outlast.commands.run" in loaded.split()
    assert not {"openai", "pydantic", "tiktoken", "aiohttp", "numpy", "vl_convert"} & set(
        loaded.split()
    )


def test_help_has_each_command_under_one_job_with_its_whole_summary(cli):
    shown = cli("--help").out
    assert sorted(re.findall(r"(?m)^  (\w+)  ", shown)) == sorted(commands.commands)
    assert "..." not in shown.partition("Options:")[2]
    assert re.search(r"bill.*:\n  spend .*\n  advise ", shown)


@pytest.mark.parametrize("name", commands.commands)
def test_every_example_in_help_has_the_arguments_that_its_command_takes(name):
    examples = re.findall(r"(?m)^ +outlast (.+)", commands.commands[name].help)
    assert examples
    for command, *arguments in map(shlex.split, examples):
        commands.commands[command].make_context(command, arguments, **commands.context_settings)


@pytest.mark.parametrize("name", commands.commands)
def test_help_shows_each_flag_once(cli, name):
    flags = [each.opts[0] for each in commands.commands[name].params if each.opts[0][0] == "-"]
    options = cli(name, "--help").out.partition("\nOptions:")[2]
    shown = re.findall(r"(?m)^  (--[\w-]+)", options)
    assert sorted(shown) == sorted(flags)


def test_a_cap_of_no_tokens_stops_the_run(cli):
    printed = cli("run", "smoke", "--arm", "prefix", "--max-total-tokens", 0)
    assert printed.code == 3
    assert "stopped by --max-total-tokens 0" in printed.err


def test_list_names_all_that_is_bundled(cli):
    listed = cli("list", "--format", "json").json
    names = {kind: {entry["name"] for entry in entries} for kind, entries in listed.items()}
    assert names == {kind: set(getattr(bundled, kind)()) for kind in names}
    assert max(map(len, cli("list").out.splitlines())) <= 120


def test_init_overwrites_nothing(cli, write):
    write("my_arm.py", "mine")
    assert cli("init").code == 2
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["filter", "proxy", "agent"])
def test_init_writes_a_program_that_runs(cli, kind):
    cli("init")
    offered = cli("init", "--kind", kind).out.splitlines()[-1].split()[1:]
    assert offered[-1] == f"my-{kind}.yaml"
    offered[-1] += {"filter": ":batch=2k", "proxy": ":longest=1k", "agent": ""}[kind]
    prefix, mine = cli(*offered, "--turns", 4, "--format", "json").json["trials"]
    assert mine["status"] == "completed"
    if kind == "agent":
        assert mine["cost"] == pytest.approx(prefix["cost"], rel=0.01)
    else:
        assert mine["prompt_tokens"] < 0.8 * prefix["prompt_tokens"]


def test_output_never_overwrites_an_input(cli):
    cli("init")
    cli("run", "smoke", "--turns", 1, "--out", "out")
    files = [Path("my-scenario.yaml"), Path("out/usage.jsonl")]
    before = [path.read_bytes() for path in files]
    assert cli("run", files[0], "--output", files[0]).code == 2
    assert cli("report", "out", "--output", files[1]).code == 2
    assert [path.read_bytes() for path in files] == before
    assert cli("report", "out", "--output", "out/report.txt").code == 0


def test_content_cannot_drive_the_terminal(cli, write):
    scenario = write("s.yaml", 'name: "a\\e[2J\\ud800"\nturns: [{user: "\\e]0;x\\a", reply: ok}]')
    ran = cli("run", scenario, "--arm", "prefix", "--out", "out")
    shown = cli("show", "out", "--arm", "prefix", "--call", 1)
    assert (ran.code, shown.code) == (0, 0)
    assert "\x1b" not in ran.out + ran.err + shown.out
    assert "]0;x" in shown.out
