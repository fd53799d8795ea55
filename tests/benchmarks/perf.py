"""`make perf`: each figure beside its baseline, measured in the same run.

Name groups to run only those. With --twice, each row is the worse of two runs. To include aiperf,
install it apart and set OUTLAST_AIPERF to its program.
"""

import contextlib
import itertools
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import per_call
from long_turn import write_long_turn
from measuring import OUTLAST, disk, in_turns, measure, medians, server
from real_logs import EVERY_LINE, copies_of_logs, one_long_session
from released import RELEASE, released_command
from tabulate import tabulate

from outlast.llm.prompt.filler import generate

INSTANT = (sys.executable, Path(__file__).with_name("instant.py").absolute())
MANY_ROUNDS, ROUNDS, FEW_ROUNDS = 20, 7, 3
CORPUS = os.environ.get("OUTLAST_CORPUS") and Path(os.environ["OUTLAST_CORPUS"]).absolute()
TUNED_LOGS = (
    "agent-swarm_3aef2faf22f50",
    "claude-code-lo_937c6e6b-27e7-4edd-86f1-",
    "cli_37995ebed6e42",
)
_folders = (f"out-{number}" for number in itertools.count())


def row(work, ours, baseline, theirs, unit, target=None):
    scale = 1000 if unit == "ms" else 1
    ratio = ours / theirs
    verdict = "" if target is None else f"{target:g}×: {'met' if ratio <= target else 'MISSED'}"
    figures = [f"{value * scale:,.{0 if unit == 'MB' else 2}f} {unit}" for value in (ours, theirs)]
    return [work, figures[0], baseline, figures[1], f"{ratio:.2f}×", verdict]


def outlast(*arguments):
    """A function that runs this command, and returns what it used."""
    return partial(measure, *OUTLAST, *arguments)


def against_loads(work, folder, target, *command, rounds, clock="CPU"):
    loads = partial(measure, sys.executable, "-c", EVERY_LINE, folder)
    used = in_turns(rounds, outlast(*command, folder), loads)
    seconds, baseline = (each.seconds if clock == "CPU" else each.elapsed for each in used)
    return row(f"{work}, {clock}", seconds, "json.loads", baseline, "s", target)


def growth(work, large, baseline, small, target=12):
    """The row that sets the CPU of a large job against that of a small one."""
    many, few = in_turns(FEW_ROUNDS, large, small)
    return row(work, many.seconds, baseline, few.seconds, "s", target)


def calls():
    with server(*INSTANT) as url:
        live = ["--base-url", url, "--no-stream", "--price", "1,0.1,2", "--max-cost", "1000"]
        cpu = medians(
            FEW_ROUNDS,
            live=lambda: per_call.outlast(*live),
            bare=lambda: per_call.bare_loop(url),
            simulated=per_call.outlast,
            retokenising=per_call.retokenising,
        )
        yield row("live, CPU per call", cpu["live"], "bare http.client", cpu["bare"], "ms", 2.5)
        if program := os.environ.get("OUTLAST_AIPERF"):
            peer = medians(5, aiperf=lambda: per_call.aiperf(program, url))
            yield row("live, CPU per call", cpu["live"], "aiperf", peer["aiperf"], "ms", 0.5)
    again = "tokenising each prompt again"
    yield row("simulated, CPU per call", cpu["simulated"], again, cpu["retokenising"], "ms", 0.1)


def filters():
    """Only Outlast's own CPU counts, so the trials stay in this process."""
    Path("same.py").write_text("def arm(messages):\n    return messages\n")
    Path("same.yaml").write_text("{kind: filter, command: [cat]}")
    cpu = medians(
        FEW_ROUNDS,
        program=lambda: per_call.outlast("--jobs=1", arm="same.yaml", repeats=5),
        function=lambda: per_call.outlast("--jobs=1", arm="same.py", repeats=5),
    )
    work = "a filter that changes nothing, CPU per call"
    yield row(work, cpu["program"], "the same in Python", cpu["function"], "ms", 1.5)


def window():
    for provider in ("generic", "anthropic", "deepseek"):
        samples = [per_call.in_windows(provider, 3_000, 100) for _ in range(ROUNDS)]
        full, short = map(statistics.median, zip(*samples, strict=True))
        work = f"simulated {provider}, CPU per call, 3,000 messages"
        yield row(work, full, "100 messages", short, "ms", 1.5)


def start():
    cpu = medians(
        ROUNDS,
        openai=lambda: measure(sys.executable, "-c", "import openai").seconds,
        help=lambda: measure(*OUTLAST, "--help").seconds,
        review=lambda: measure(*OUTLAST, "run", "review").seconds,
    )
    yield row("outlast --help", cpu["help"], "import openai", cpu["openai"], "s", 0.6)
    yield row("outlast run review", cpu["review"], "import openai", cpu["openai"], "s", 2)


def turns():
    Path("long.yaml").write_text(
        "context_limit: 32k\nfiles: {a.py: {tokens: 1000}}\nturns:\n"
        "  - {repeat: 10k, user: {tokens: 40}, reply: {tokens: 100},\n"
        "     steps: [read: a.py, {run: pytest, output: {tokens: 300}}]}\n"
    )
    size = {}

    def play(count):
        flags = ["--arm=sliding-window", f"--turns={count}", "--out", folder := next(_folders)]
        used = measure(*OUTLAST, "run", "long.yaml", *flags)
        size[count] = disk(folder) / 1e6
        shutil.rmtree(folder)
        return used

    long, short = in_turns(FEW_ROUNDS, partial(play, 10_000), partial(play, 1_000))
    yield row("10,000 turns, CPU", long.seconds, "1,000 turns", short.seconds, "s", 12)
    yield row("10,000 turns, disk", size[10_000], "1,000 turns", size[1_000], "MB", 12)
    yield row("10,000 turns, memory", long.megabytes, "1,000 turns", short.megabytes, "MB", 1.5)
    yardstick = ("run", "marathon", "--arm=hindsight", "--provider=anthropic", "--turns")
    many, few = (outlast(*yardstick, count) for count in (1_000, 100))
    yield growth("hindsight, 1,000 turns, CPU", many, "100 turns", few)


def quotes():
    """A log's default arms, on one turn whose steps quote earlier results at random."""
    many, few = (outlast("run", write_long_turn(calls)) for calls in (5_000, 500))
    yield growth("5,000 quoting calls in a turn, CPU", many, "500 calls", few, target=15)


def memory():
    marathon = measure(*OUTLAST, "run", "marathon")
    yield row("marathon, all its arms, memory", marathon.megabytes, "the limit", 200, "MB", 1)
    yield ["marathon, all its arms, CPU", f"{marathon.seconds:.0f} s"]
    Path("wide.yaml").write_text("turns: [{repeat: 990, user: {tokens: 950}, reply: {tokens: 50}}]")
    wide = measure(*OUTLAST, "run", "wide.yaml", "--arm=prefix", "--context-limit=1M")
    yield ["filling a 1M-token window", f"{wide.seconds:.1f} s, {wide.megabytes:.0f} MB"]


def reading():
    def exchange(number):
        said = {"user": generate(("user", number), 100), "assistant": generate(number, 100)}
        return [{"role": role, "content": text} for role, text in said.items()]

    def explain(count):
        history = [message for number in range(count) for message in exchange(number)]
        windows = (history[max(0, end - 41) : end] for end in range(1, len(history), 2))
        lines = (json.dumps({"model": "m", "messages": messages}) for messages in windows)
        Path(f"trace-{count}.jsonl").write_text("\n".join(lines))
        return outlast("explain", f"trace-{count}.jsonl")

    def import_(count):
        log = Path(f"log-{count}.json")
        log.write_text(json.dumps([m for n in range(count) for m in exchange(n)]))
        return lambda: measure(*OUTLAST, "import", log, "--output", f"{next(_folders)}.yaml")

    yield growth("explain, 5,000 requests", explain(5_000), "500 requests", explain(500))
    yield growth("import, 20,000 calls", import_(20_000), "2,000 calls", import_(2_000))


def logs():
    """On copies of real Claude Code logs, from the folder that OUTLAST_CORPUS names."""
    if not CORPUS:
        print("OUTLAST_CORPUS is not set, so real logs are left out.", file=sys.stderr)
        return
    once, small, large = (copies_of_logs(CORPUS, size) for size in (None, 40, 400))
    spend, on_two = "spend, 400 MB of logs", "elapsed on two cores"
    yield against_loads(spend, large, 1, "spend", "--jobs=2", rounds=ROUNDS, clock=on_two)
    yield against_loads(spend, large, 1.5, "spend", rounds=MANY_ROUNDS)
    few, many = (measure(*OUTLAST, "spend", folder).megabytes for folder in (small, large))
    yield row("spend, 400 MB of logs, memory", many, "the limit", 150, "MB", 1)
    yield row("spend, 400 MB of logs, memory", many, "40 MB of logs", few, "MB")
    run = "run with prefix, 52 MB of logs"
    yield against_loads(run, once, 20, "run", "--arm=prefix", rounds=MANY_ROUNDS)
    yield against_loads("advise, 52 MB of logs", once, 50, "advise", rounds=ROUNDS)
    most = measure(*OUTLAST, "advise", large).megabytes
    yield row("advise, 400 MB of logs, largest process", most, "the limit", 400, "MB", 1)


def advise():
    """On a heavy user's logs, and on one huge session."""
    if not CORPUS:
        print("OUTLAST_CORPUS is not set, so advise is left out.", file=sys.stderr)
        return
    folder = copies_of_logs(CORPUS, 1_000)
    yield against_loads("advise, 1 GB of logs", folder, 10, "advise", rounds=FEW_ROUNDS)
    most = measure(*OUTLAST, "advise", one_long_session(CORPUS, 300)).megabytes
    yield row("advise, one session of 300 MB, largest process", most, "the limit", 1_000, "MB", 1)


def tune():
    """On three real Claude Code logs. Releases differ in their arms, so this is per candidate."""
    if not CORPUS:
        print("OUTLAST_CORPUS is not set, so tune is left out.", file=sys.stderr)
        return
    paths = [CORPUS / f"corpus/claude-code/{name}.jsonl.gz" for name in TUNED_LOGS]

    def per_candidate(command):
        report = Path(f"{next(_folders)}.json")
        used = measure(*command, "tune", *paths, "--jobs=1", "--format=json", "--output", report)
        return replace(used, seconds=used.seconds / json.loads(report.read_text())["candidates"])

    commands = (partial(per_candidate, command) for command in (OUTLAST, released_command()))
    ours, released = in_turns(MANY_ROUNDS, *commands)
    work = "tune on three logs, CPU per candidate"
    yield row(work, ours.seconds, f"release {RELEASE}", released.seconds, "ms", 0.8)


def record():
    *_, messages = per_call.prompts(per_call.TURNS)
    body = json.dumps({"stream": True, "model": "m", "messages": messages}).encode()

    def wait(connection):
        time.sleep(0.05)  # an agent is not back at once, and the proxy analyses in the meantime
        began = time.perf_counter()
        per_call.post(connection, body)
        return time.perf_counter() - began

    def waits(work, delay):
        with (
            server(*INSTANT, delay) as upstream,
            server(*OUTLAST, "record", "--upstream", upstream, "--port=0") as proxy,
            per_call.connect(upstream) as direct,
            per_call.connect(proxy) as proxied,
        ):
            median = medians(51, direct=lambda: wait(direct), proxied=lambda: wait(proxied))
        return row(work, median["proxied"], "the direct call", median["direct"], "ms")

    yield waits("record, 100K tokens, answered at once", 0)
    yield waits("record, 100K tokens, answered after 0.2 s", 0.2)


def sweep():
    def play(jobs):
        shutil.rmtree(folder := f"jobs-{jobs}", ignore_errors=True)
        return measure(*OUTLAST, "run", "smoke", "--repeats=200", f"--jobs={jobs}", "--out", folder)

    two, one = in_turns(ROUNDS, partial(play, 2), partial(play, 1))
    yield row("1,000 trials on 2 processes, elapsed", two.elapsed, "on 1", one.elapsed, "s")
    assert len({Path(f"jobs-{jobs}/usage.jsonl").read_bytes() for jobs in (1, 2)}) == 1
    cpu = medians(
        FEW_ROUNDS,
        run=lambda: measure(*OUTLAST, "run", "smoke", "--repeats=200").seconds,
        replay=lambda: measure(*OUTLAST, "run", "--replay=jobs-1").seconds,
    )
    yield row("replay of 1,000 trials, CPU", cpu["replay"], "the run", cpu["run"], "s", 2)


GROUPS = {
    group.__name__: group
    for group in (
        start, turns, quotes, memory, reading, logs, advise, tune, record, sweep, calls, filters,
        window,
    )
}  # fmt: skip


def one_run(names):
    rows = []
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        measure(*OUTLAST, "run", "smoke")  # writes the bytecode that an installed copy has
        for name in names:
            print(f"Measuring {name}…", file=sys.stderr)
            rows += GROUPS[name]()
    return rows


def ratio_of(row):
    return float(row[4].removesuffix("×")) if row[4:] else 0


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    names = [name for name in sys.argv[1:] if name != "--twice"]
    runs = [one_run(names or GROUPS) for _ in range(1 + ("--twice" in sys.argv))]
    worse = [max(rows, key=ratio_of) for rows in zip(*runs, strict=True)]
    print(tabulate(worse, ["Work", "Outlast", "Baseline", "", "Ratio", "Target"], "github"))
