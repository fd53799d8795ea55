"""CPU time, peak memory and disk use of whole commands."""

import os
import statistics
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

OUTLAST = (sys.executable, "-m", "outlast")


@dataclass
class Used:
    seconds: float
    megabytes: float


def measure(*command):
    """One run. Its CPU includes that of the children that it waited for."""
    words = [str(word) for word in command]
    child = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, words)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return Used(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * bytes_per_unit / 1e6)


def medians(rounds, **samplers):
    """The median of each sampler. They take turns, so that a busy spell hits all alike."""
    samples = [{name: sample() for name, sample in samplers.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in samples) for name in samplers}


def disk(folder):
    return sum(file.stat().st_size for file in Path(folder).iterdir())


@contextmanager
def server(*command):
    """A process that prints its address first. Gives that address."""
    words = [str(word) for word in command]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        try:
            printed = (word for line in child.stdout for word in line.split())
            yield next(word for word in printed if word.startswith("http://")).rstrip(",.")
        finally:
            child.kill()
