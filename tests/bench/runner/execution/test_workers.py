"""Trials on other processes give the folder that a serial run gives."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from outlast.parallel import workers
from outlast.parallel.processes import default_jobs

LOGS = ("usage.jsonl", "trace.jsonl", "trials.jsonl")


@pytest.fixture
def sweep(write):
    """A run that depends on the user's own arm, a module beside it, and a file."""
    write("mine/notes.txt", "Some notes.")
    write("mine/sweep_settings.py", "KEEP = 3")
    write(
        "mine/arm.py",
        """
        import os, pathlib, time
        from sweep_settings import KEEP

        def arm(messages):
            if flag := os.environ.get("HANG_AND_TOUCH"):
                pathlib.Path(flag).touch()
                time.sleep(60)
            return messages[-KEEP:]
        """,
    )
    write(
        "mine/s.yaml",
        """
        system: {file: notes.txt}
        turns: [{repeat: 4, user: {tokens: 50-150}, reply: {tokens: 20}}]
        """,
    )
    return ["run", "mine/s.yaml", "--arm", "prefix", "--arm", "mine/arm.py", "--repeats", 6]


def contents(folder):
    return [Path(folder, name).read_bytes() for name in LOGS]


def test_jobs(cli, sweep):
    assert cli(*sweep, "--out", "serial").out == cli(*sweep, "--jobs", 2, "--out", "pool").out
    assert contents("serial") == contents("pool")


@pytest.mark.slow
def test_sigterm_acts_as_ctrl_c_and_leaves_no_worker(sweep, tmp_path):
    hung = tmp_path / "hung"
    command = [sys.executable, "-m", "outlast", *map(str, sweep), "--jobs", "2"]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, env=os.environ | {"HANG_AND_TOUCH": hung}, **options) as run:
        while not hung.exists() and run.poll() is None:
            time.sleep(0.02)
        run.terminate()
        said = run.communicate(timeout=30)[1]
    assert run.returncode == 130 and "--resume" in said and "Traceback" not in said
    with pytest.raises(ProcessLookupError):
        os.killpg(run.pid, 0)


ORPHANS = """
    import multiprocessing, os, re, sys, time
    from outlast.parallel.workers import map_on_workers

    def hang(how):
        os.write(1, f"{os.getpid()}\\n".encode())
        time.sleep(600) if how == "asleep" else re.match("(a+)+b", "a" * 99)

    if __name__ == "__main__":
        multiprocessing.set_start_method(sys.argv[1])
        [*map_on_workers(hang, [sys.argv[2]] * 2, 2)]
"""
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can do this")


@pytest.mark.parametrize(
    ("method", "how"),
    [
        ("fork", "asleep"),
        pytest.param("fork", "stuck in C", marks=only_on_linux),
        pytest.param("spawn", "asleep", marks=pytest.mark.slow),
        pytest.param("forkserver", "asleep", marks=pytest.mark.slow),
    ],
)
def test_workers_end_when_their_parent_is_killed(write, method, how):
    command = [sys.executable, write("parent.py", ORPHANS), method, how]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        pids = [int(parent.stdout.readline()) for _ in range(2)]
        parent.kill()
        try:
            parent.communicate(timeout=10)  # the pipe stays open while any worker lives
        except subprocess.TimeoutExpired:
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            pytest.fail("the workers outlived their parent")


def test_tune_advises_no_resume_when_a_worker_dies(cli, write):
    source = """
        import multiprocessing, os
        def arm(messages):
            if multiprocessing.parent_process():
                os._exit(1)
            return messages[:1]
    """
    printed = cli("tune", "smoke", "clock", "--arm", write("a.py", source), "--jobs", 2)
    assert (printed.code, "a worker process died" in printed.err) == (3, True)
    assert "resume" not in printed.err


@pytest.mark.parametrize(("platform", "most"), [("win32", 61), ("linux", 128)])
def test_windows_gets_no_more_workers_than_it_allows(monkeypatch, platform, most):
    sizes = []

    def pool(jobs, initializer):
        sizes.append(jobs)
        return ThreadPoolExecutor(1)

    monkeypatch.setattr("outlast.parallel.processes.ProcessPoolExecutor", pool)
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(sys, "platform", platform)
    assert [*workers.map_on_workers(abs, [-1, -2], 128)] == [1, 2]
    assert (sizes, default_jobs()) == ([most], most)


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker(cli, sweep, tmp_path):
    from distributed import Client, LocalCluster

    hung = tmp_path / "hung"
    with ExitStack() as stack:
        cluster = LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50
        )
        address = stack.enter_context(cluster).scheduler_address

        def start_worker(**environment):
            flags = ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
            worker = subprocess.Popen(
                [sys.executable, "-m", "distributed.cli.dask_worker", address, *flags],
                cwd="/",
                env=os.environ | environment,
                stderr=subprocess.DEVNULL,
            )
            stack.callback(worker.wait)
            stack.callback(worker.kill)
            return worker

        doomed, _ = start_worker(HANG_AND_TOUCH=str(hung)), start_worker()
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        assert cli(*sweep, "--out", "serial").code == 0

        def kill_in_mid_trial():
            for _ in range(1200):
                if hung.exists():
                    break
                time.sleep(0.05)
            doomed.send_signal(signal.SIGKILL)

        def remove_the_users_files():
            # Once the run folder exists, all input has been read.
            while not Path("cluster/run.json").exists():
                time.sleep(0.005)
            Path("mine").rename("gone")

        for task in (kill_in_mid_trial, remove_the_users_files):
            threading.Thread(target=task, daemon=True).start()
        assert cli(*sweep, "--scheduler", address, "--out", "cluster").code == 0
    assert hung.exists()
    assert contents("serial") == contents("cluster")
