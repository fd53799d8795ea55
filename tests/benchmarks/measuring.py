"""CPU time, elapsed time, peak memory and disk use of whole commands."""

import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

OUTLAST = (sys.executable, "-m", "outlast")


@dataclass
class Used:
    seconds: float
    megabytes: float
    elapsed: float


# A process inherits its parent's peak memory, so a small one stands between.
_WAITER = """
import os, subprocess, sys, time
start = time.monotonic()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, time.monotonic() - start)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def measure(*command):
    """One run: the CPU of all its processes, the memory of the largest, and the time it took."""
    printed = subprocess.check_output([sys.executable, "-c", _WAITER, *map(str, command)])
    seconds, peak, elapsed = map(float, printed.split())
    return Used(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, elapsed)


def medians(rounds, **samplers):
    """The median of each sampler. They take turns, so that a busy spell hits all alike."""
    samples = [{name: sample() for name, sample in samplers.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in samples) for name in samplers}


def in_turns(rounds, work, baseline):
    """The mean of what `work` used, and of what `baseline` used. Both return a `Used`.

    A shared machine slows down for seconds at a time. A long command sits through such spells,
    where one short run or a median would miss them, so the baseline is repeated after each run of
    the work, for half as long as that took.
    """
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(work())
        until = time.monotonic() + ours[-1].elapsed / 2
        while time.monotonic() < until:
            theirs.append(baseline())
    return _mean(ours), _mean(theirs)


def _mean(runs):
    return Used(*map(statistics.fmean, zip(*map(astuple, runs), strict=True)))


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
