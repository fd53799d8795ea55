import os
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from outlast.bench.external.process import ProgramFailed, ProgramProcess
from outlast.bench.external.program_file import Program
from outlast.bench.external.scratch import DUMMY_KEY, Scratch


@contextmanager
def started(script, timeout=10):
    with closing(Scratch()) as scratch:
        process = ProgramProcess(
            ["sh", "-c", script],
            folder=Path.cwd(),
            environment={"PATH": os.defpath},
            scratch=scratch,
            timeout=timeout,
        )
        with closing(process):
            yield process
    assert not scratch.root.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands us detached descendants")
def test_closing_ends_even_a_detached_descendant():
    with started("(setsid sleep 60 & echo $!); sleep 60 & echo $!; wait") as process:
        ids = [int(process.receive(10)) for _ in range(2)]
        assert all(Path(f"/proc/{pid}").exists() for pid in ids)
    assert not any(Path(f"/proc/{pid}").exists() for pid in ids)


def test_a_crash_is_reported_with_its_last_words(capsys):
    with started("read line; echo bad $line >&2; exit 3") as process:
        process.send_line(b"luck")
        with pytest.raises(EOFError):
            process.receive(10)
        assert 'exited with status 3. Its last words: "bad luck". Run' in str(process.ended())
    assert capsys.readouterr().err == "bad luck\n"


def test_a_program_that_reads_nothing_times_out():
    with (
        started("sleep 60", timeout=0.05) as process,
        pytest.raises(ProgramFailed, match=r"did not read its input within 0\.05 s"),
    ):
        process.send_line(b"x" * 5_000_000)


def test_the_environment_holds_no_key_and_leads_to_no_provider(write, monkeypatch):
    secrets = ["OPENAI_API_KEY", "GITHUB_TOKEN", "db_password", "MY_SECRET", "OURS", "CODEX_HOME"]
    for name in [*secrets, "OPENAI_BASE_URL", "HTTPS_PROXY", "GROQ_API_BASE", "XDG_CONFIG_HOME"]:
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OURS_PREFIX", "private")  # This is the key of one arm.
    monkeypatch.setenv("ODD", "sk-private")
    monkeypatch.setenv("DATABASE", "postgres://me:private@127.0.0.1/db")
    monkeypatch.setenv("PLAIN", "kept")
    text = "{kind: filter, command: [a], env: {AT: '{{window}}'}, files: {a/b: {n: '{{window}}'}}}"
    program = Program.read(write("program.yaml", text))
    with closing(Scratch()) as scratch:
        values = scratch.values("http://127.0.0.1:5", "model", 99)
        variables = scratch.environment(program, values, key_variable="OURS")
        scratch.write_files(program, values)
        assert Path(variables["HOME"], "a/b").read_text().split() == ["{", '"n":', "99", "}"]
    assert not [name for name, value in variables.items() if "private" in value]
    assert (variables["PLAIN"], variables["AT"]) == ("kept", "99")
    assert variables["OPENAI_API_KEY"] == DUMMY_KEY
    assert variables["OPENAI_BASE_URL"] == variables["OUTLAST_BASE_URL"] == "http://127.0.0.1:5/v1"
    assert variables["HTTPS_PROXY"].startswith("http://127.0.0.1:")
    assert variables["NODE_USE_ENV_PROXY"] == variables["NODE_NO_WARNINGS"] == "1"
    assert "127.0.0.1" in variables["NO_PROXY"]
