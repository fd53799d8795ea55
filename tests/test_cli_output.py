"""Where results go: a file is whole or as it was, and a refusal is one line."""

import errno
import json
import os
import resource
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import outlast
from support import logs

needs_dev_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
LIST = ("list", "--format", "json")
PRINTING = [LIST, ("--help",), (*LIST, "--output", "/dev/stdout")]


@contextmanager
def room_for(size):
    """No file of this process can grow beyond `size` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        yield pipe


def command(*arguments, stdout, stderr=subprocess.PIPE, **more):
    line = [sys.executable, "-m", "outlast", *arguments]
    done = subprocess.run(line, stdout=stdout, stderr=stderr, text=True, **more)
    return done.returncode, (done.stderr or "").splitlines()


@pytest.mark.parametrize("arguments", [LIST, ("import", "log"), ("spend", "log")])
def test_a_full_disk_leaves_the_earlier_file_and_nothing_else(cli, write, arguments):
    logs.save("log", logs.claude_code())
    earlier = write("out/result", "good")
    cli(*arguments)  # so that nothing is left to compile
    with room_for(100):
        printed = cli(*arguments, "--output", earlier)
    assert printed.code == 3
    assert printed.err.splitlines()[-1].startswith(f"error: --output {earlier}: cannot write")
    assert {path: path.read_text() for path in earlier.parent.iterdir()} == {earlier: "good"}


@pytest.mark.parametrize(
    "arguments", [("run", "smoke", "--turns", 1, "--out", "new"), ("init", "new")]
)
def test_the_same_command_works_once_there_is_room(cli, arguments):
    cli(*arguments[:-1], "first")
    with room_for(100):
        printed = cli(*arguments)
    assert (printed.code, len(printed.err.splitlines())) == (3, 1)
    assert cli(*arguments).code == 0


def test_a_link_is_followed_and_permissions_are_kept(cli, write):
    target, link = write("elsewhere/private", "old"), Path("link")
    target.chmod(0o600)
    link.symlink_to(target)
    assert cli(*LIST, "--output", link).code == 0
    assert link.is_symlink() and target.read_text() == cli(*LIST).out
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_new_file_may_have_the_longest_name_and_gets_the_usual_permissions(cli, write):
    new = Path("made", "n" * 255)
    assert cli(*LIST, "--output", new).code == 0
    assert new.stat().st_mode == write("usual", "").stat().st_mode
    assert cli(*LIST, "--output", f"{new}n").code == 2


def test_a_named_pipe_is_written_to_and_stays_one(cli):
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert cli(*LIST, "--output", "pipe").code == 0
        assert reader.read() == cli(*LIST).out
    assert Path("pipe").is_fifo()


def test_a_file_that_the_shell_holds_open_is_added_to(cli, write):
    with write("held", "before\n").open("a") as held:
        assert cli(*LIST, "--output", f"/dev/fd/{held.fileno()}").code == 0
        held.write("after\n")
    assert Path("held").read_text() == f"before\n{cli(*LIST).out}after\n"


@pytest.mark.slow
@needs_dev_full
@pytest.mark.parametrize("arguments", PRINTING)
def test_a_full_standard_output_is_one_line_and_exit_3(arguments):
    with Path("/dev/full").open("w") as full:
        code, [line] = command(*arguments, stdout=full)
        assert code == 3 and "No space left on device. Make room" in line
        assert command(*arguments, stdout=full, stderr=full)[0] == 3


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [*PRINTING, ("run", "--help")])
def test_a_closed_pipe_is_one_line_and_no_failure(arguments):
    with closed_pipe() as pipe:
        code, [line] = command(*arguments, stdout=pipe)
        assert code == 0 and "pipe was closed" in line
        assert command(*arguments, stdout=pipe, stderr=pipe)[0] == 0


@pytest.mark.slow
def test_a_run_needs_no_standard_output():
    arguments = ("run", "smoke", "--turns", "2", "--out", "run", "--format=json", "--output=a.json")
    assert command(*arguments, stdout=None, preexec_fn=lambda: os.close(1)) == (0, ["Saved in run"])
    assert json.loads(Path("a.json").read_text()) == outlast.report("run")


@pytest.mark.slow
def test_a_closed_pipe_hides_no_failure():
    for name, price in (("cheap", "1,1,1"), ("dear", "9,9,9")):
        outlast.run("smoke", arm="prefix", turns=1, price=price, out=name)
    with closed_pipe() as pipe:
        both = {"stdout": pipe, "stderr": pipe}
        assert command("check", "dear", "--baseline", "cheap", **both)[0] == 1
        assert command("run", "smoke", "--no-such-flag", **both)[0] == 2
        assert command("run", "smoke", "--max-total-tokens", "10", **both)[0] == 3


@pytest.mark.parametrize("fault", ["mounted", "closed folder"])
def test_a_file_that_cannot_be_replaced_is_written_in_place(cli, monkeypatch, fault):
    def busy(*paths):
        raise OSError(errno.EBUSY, "Device or resource busy")

    target, access = Path("out.json"), os.access
    target.write_text("old")
    before = target.stat().st_ino
    if fault == "mounted":
        monkeypatch.setattr(Path, "replace", busy)
    else:
        monkeypatch.setattr(os, "access", lambda at, how: at != Path.cwd() and access(at, how))
    assert cli("list", "--format", "json", "--output", target).code == 0
    assert "arms" in json.loads(target.read_text()) and target.stat().st_ino == before
