"""Trials on other processes give the folder that a serial run gives."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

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
