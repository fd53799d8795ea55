"""What holds a log's text is for its owner alone, and stays out of git."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

import outlast
from outlast.io.write.saving import save
from support import logs

ARM = ("--arm", "prefix")


@pytest.fixture(autouse=True)
def _a_log_and_the_usual_umask():
    logs.save("log", logs.claude_code())
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(path):
    return {stat.S_IMODE(each.stat().st_mode) for each in (Path(path), *Path(path).rglob("*"))}


def test_runs_of_a_log_or_of_its_import_and_their_replays_are_private(cli):
    cli("import", "log", "--output", "s.yaml")
    Path("made before").mkdir()
    cli("run", "log", *ARM, "--out", "made before")
    cli("run", "smoke", "s.yaml", *ARM, "--turns", 1, "--out", "mixed")
    cli("run", "--replay", "made before", "--out", "replay")
    assert modes("s.yaml") == {0o600}
    for folder in ("made before", "mixed", "replay"):
        assert modes(folder) == {0o700, 0o600}
        assert not Path(folder, ".gitignore").exists()


def test_a_resume_closes_a_folder_that_was_open(cli):
    cli("run", "log", *ARM, "--out", "run")
    for path in (Path("run"), *Path("run").iterdir()):
        path.chmod(0o755)
    assert cli("run", "--resume", "run").code == 0
    assert modes("run") == {0o700, 0o600}


def test_a_folder_with_other_files_keeps_its_permissions(cli, write):
    write("shared/notes", "")
    cli("run", "log", *ARM, "--out", "shared")
    assert modes("shared") == {0o755, 0o644, 0o600}
    assert modes("shared/trace.jsonl") == modes("shared/run.json") == {0o600}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_offers_a_scenarios_run_and_not_a_logs(cli):
    cli("run", "log", *ARM)
    cli("run", "smoke", *ARM, "--turns", 1)
    subprocess.run(["git", "init", "-q"], check=True)
    listing = ["git", "ls-files", "--others", "--exclude-standard", "results"]
    offered = subprocess.run(listing, capture_output=True, text=True).stdout.split()
    [plain], [_] = Path("results").glob("*-smoke"), Path("results").glob("*-log")
    assert {Path(name).parent for name in offered} == {plain}
    assert modes(plain) == {0o755, 0o644}


@pytest.mark.parametrize(
    "command",
    ["show {} --call 1", "explain {}", "compare --cold-run {0} --warm-run {0}", "prompts {}"],
)
def test_a_report_that_may_quote_a_log_is_private(cli, write, command):
    for source, mode in (("log", 0o600), ("smoke", 0o644)):
        cli("run", source, *ARM, "--turns", 1, "--out", folder := f"{source}-run")
        assert cli(*command.format(folder).split(), "--output", write("report", "old")).code == 0
        assert modes("report") == {mode}
        Path("report").unlink()


def test_saved_prompts_are_private_and_a_redacted_import_is_not(cli, write):
    write("prompts/a/b/one.md", "Text")
    cli("prompts", "prompts", "--out", "copy")
    cli("import", "log", "--redact", "--output", "shared.yaml")
    assert (modes("copy"), modes("shared.yaml")) == ({0o700, 0o600}, {0o644})


@pytest.mark.parametrize("in_place", [False, True])
def test_a_private_file_is_never_readable_while_it_is_written(write, monkeypatch, in_place):
    target, seen, access = write("out/file", "old"), [], os.access
    if in_place:
        monkeypatch.setattr(os, "access", lambda at, how: at != target.parent and access(at, how))

    def chunks():
        seen.extend(mode for draft in target.parent.glob(".*") for mode in modes(draft))
        yield b"new"

    save(target, chunks(), private=True)
    assert (seen, modes(target), target.read_text()) == ([0o600] * (not in_place), {0o600}, "new")


def test_a_recording_keeps_itself_out_of_git():
    with outlast.serve() as model, outlast.record(upstream=model):
        [folder] = Path("results").iterdir()
    assert (folder / ".gitignore").read_text() == "*\n"


def test_a_simulated_run_of_a_hidden_file_is_private(cli, write):
    write(".env", "KEY=secret")
    scenario = write("chat.yaml", "turns: [{user: {file: .env}, reply: Seen.}]")
    assert cli("run", scenario, *ARM).code == 0
    [folder] = Path("results").iterdir()
    assert modes(folder) == {0o700, 0o600} and (folder / ".gitignore").exists()
