"""Runs against a server that are killed, interrupted or stopped, and then go on."""

import contextlib
import io
import json
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import traceback
from collections import Counter
from pathlib import Path

import pytest
from aiohttp import web

import outlast
from outlast.bench.ledger.folder import read_trace
from outlast.bench.ledger.writer import open_folder
from outlast.cli import main
from outlast.llm.providers.load import load_provider
from outlast.llm.server.app import make_app
from support.serving import hosting

RUN = Path("run")
LOOP = """
    arms: [prefix, drop-clean-reads]
    system: {tokens: 100}
    files: {a.py: {tokens: 80}}
    turns:
      - {repeat: TURNS, user: {tokens: 20}, steps: [read: a.py], reply: {tokens: 10}}
"""


class Server:
    """`outlast serve`, with a note of each prompt that it was asked to answer."""

    def __init__(self):
        self.heard = []
        self.on_request = lambda number: None
        self.app = make_app(load_provider())
        self.app.middlewares.append(self._listen)

    @web.middleware
    async def _listen(self, request, handler):
        self.heard.append(json.dumps((await request.json())["messages"], sort_keys=True))
        refusal = self.on_request(len(self.heard))
        return await handler(request) if refusal is None else refusal

    @property
    def repeats(self):
        return len(self.heard) - len(set(self.heard))


@pytest.fixture
def server():
    server = Server()
    with hosting(server.app) as address:
        server.flags = ("--base-url", f"{address}/v1", "--price", "1000,100,2000")
        server.resume = ("run", "--resume", RUN, "--base-url", f"{address}/v1")
        yield server


@pytest.fixture
def start(server, write):
    """The command for a run of two arms, each of which makes two calls a turn."""

    def command(turns=2, scenario=LOOP, out=RUN):
        path = write("loop.yaml", scenario.replace("TURNS", str(turns)))
        return ("run", path.name, *server.flags, "--out", out)

    return command


def apart(arguments, prepare=lambda: None, started=lambda pid: None):
    """Run `outlast` in a fork of this process, and give its exit code and what it said."""
    forking = multiprocessing.get_context("fork")
    said = forking.SimpleQueue()

    def child():
        with contextlib.redirect_stderr(io.StringIO()) as err:
            prepare()
            try:
                code = main([str(argument) for argument in arguments])
            except Exception:
                code = 1
                traceback.print_exc()
        said.put(err.getvalue())
        os._exit(code)

    process = forking.Process(target=child)
    process.start()
    started(process.pid)
    process.join(60)
    process.kill()  # in case it hangs
    return process.exitcode, "" if said.empty() else said.get()


def ledger(folder=RUN):
    return [json.loads(line) for line in Path(folder, "usage.jsonl").read_text().splitlines()]


def work(folder=RUN):
    """What was sent, leaving out cached counts: a call that is asked again finds itself cached."""
    names = ("arm", "conversation", "step", "purpose", "prompt_tokens", "output_tokens")
    return Counter(tuple(map(call.get, names)) for call in ledger(folder) if call["status"] == "ok")


def recorded_prompts():
    requests = (traced.request for traced in read_trace(RUN))
    return {json.dumps([m.body for m in request.messages], sort_keys=True) for request in requests}


def numbers(arm):
    return [call["call"] for call in ledger() if call["arm"] == arm]


def marked():
    return [(call["arm"], call["call"]) for call in ledger() if call["resumed"]]


def refusing(at):
    def answer(number):
        if number == at:
            return web.json_response({"error": {"message": "Invalid API key."}}, status=401)
        return None

    return answer


def on_our_events(act):
    """Call `act` whenever Outlast's own code enters or leaves a function."""
    package = str(Path(outlast.__file__).parent)
    sys.setprofile(lambda frame, *_: frame.f_code.co_filename.startswith(package) and act())


def killing_after(events):
    def prepare():
        left = iter(range(events))

        def tick():
            if next(left, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)

        # The count starts once the run has caught up with its folder, and calls the server.
        sys.addaudithook(lambda event, _: event == "socket.connect" and on_our_events(tick))

    return prepare


@pytest.mark.slow
def test_killed_at_twenty_random_points_a_run_has_every_call_exactly_once(cli, start, server):
    assert cli(*start(12, out="clean")).code == 0
    events = []
    on_our_events(lambda: events.append(None))
    cli("run", "loop.yaml", "--turns", 2, "--out", "simulated", "--format", "csv")
    sys.setprofile(None)
    about_one_call = len(events) // 8

    chance, command, recorded, reached = random.Random(3), start(12), set(), set()
    for _ in range(20):
        server.heard.clear()
        code, said = apart(command, killing_after(chance.randrange(2 * about_one_call)))
        assert code == -signal.SIGKILL, said
        assert not recorded & set(server.heard)
        command, recorded = server.resume, recorded_prompts()
        reached.add(len(recorded))
    assert len(reached) >= 8 and max(reached) < 48

    server.heard.clear()
    assert cli(*server.resume).code == 0
    assert not recorded & set(server.heard) and set(server.heard) <= recorded_prompts()
    assert numbers("prefix") == numbers("drop-clean-reads") == list(range(1, 25))
    assert work() == work("clean")
    assert cli("run", "--replay", RUN).code == 0


def cut(name, whole, torn=0.0):
    """Leave `whole` lines of a file, and a share of the next. In a trace, only calls count."""
    lines = (RUN / name).read_bytes().splitlines(keepends=True)
    counted = [at for at, line in enumerate(lines) if not line.startswith(b'{"id":')]
    end = [*counted, len(lines)][whole]
    start = lines[end][: int(len(lines[end]) * torn)] if torn else b""
    (RUN / name).write_bytes(b"".join(lines[:end]) + start)


@pytest.mark.parametrize(
    ("trace", "usage", "trials", "asked", "first_back"),
    [
        pytest.param((2, 0.5), (2,), (0,), 6, [("prefix", 3)], id="torn trace"),
        pytest.param((3,), (2,), (0,), 5, [("prefix", 4)], id="traced, not yet billed"),
        pytest.param((3,), (2, 0.5), (0,), 5, [("prefix", 4)], id="torn usage"),
        pytest.param((3,), (2, 0.9999), (0,), 5, [("prefix", 4)], id="all but the newline"),
        pytest.param((4,), (4,), (0, 0.5), 4, [], id="torn end of a trial"),
        pytest.param((8,), (8,), (2,), 0, [], id="finished"),
    ],
)
def test_a_torn_last_line_costs_at_most_its_own_call(
    cli, start, server, trace, usage, trials, asked, first_back
):
    cli(*start())
    whole = work()
    for name, left in (("trace", trace), ("usage", usage), ("trials", trials)):
        cut(f"{name}.jsonl", *left)
    server.heard.clear()
    printed = cli(*server.resume, "--format", "json")
    assert [trial["status"] for trial in printed.json["trials"]] == ["completed"] * 2
    assert (len(server.heard), work(), marked()) == (asked, whole, first_back)
    assert numbers("prefix") == [1, 2, 3, 4]
    assert cli("run", "--replay", RUN).code == 0


def test_a_full_disk_stops_the_run_and_loses_at_most_the_call_in_hand(cli, start, server):
    cli(*start(3, out="clean"))
    room = Path("clean/trace.jsonl").stat().st_size // 2
    server.heard.clear()
    code, said = apart(start(3), lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert code == 3 and "cannot write" in said
    assert f"Go on with: outlast run --resume run --base-url {server.flags[1]}" in said
    assert 0 < len(server.heard) < 12
    assert cli(*server.resume).code == 0
    assert work() == work("clean") and server.repeats <= 1


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_records_the_call_in_flight_and_exits_130(cli, start, server, sent):
    def interrupt(pid):
        server.on_request = lambda number: os.kill(pid, sent) if number == 3 else None

    code, said = apart(start(), started=interrupt)
    assert code == 130 and f"outlast run --resume run --base-url {server.flags[1]}" in said
    assert numbers("prefix") == [1, 2, 3]
    assert cli(*server.resume).code == 0
    assert (len(server.heard), server.repeats, marked()) == (8, 0, [("prefix", 4)])


def test_after_a_fatal_error_only_the_failed_call_is_asked_again(cli, start, server):
    server.on_request = refusing(3)
    assert cli(*start()).code == 3
    assert len(server.heard) == 3 + 4
    printed = cli(*server.resume, "--format", "json")
    assert printed.code == 0 and [trial["calls"] for trial in printed.json["trials"]] == [4, 4]
    assert (len(server.heard), server.repeats, marked()) == (9, 1, [("prefix", 4)])
    assert cli("run", "--replay", RUN, "--out", "again").code == 0
    assert cli("check", "again", "--baseline", RUN).code == 0


def test_the_cap_covers_what_was_spent_before_the_resume(cli, start, server):
    assert cli(*start(), "--max-cost", 0.9).code == 3
    before = len(server.heard)
    assert 0 < before < 8
    assert cli(*server.resume).code == 3
    assert len(server.heard) == before and sum(call["cost"] for call in ledger()) <= 0.9
    assert cli(*server.resume, "--max-cost", 10).code == 0
    assert (len(server.heard), server.repeats) == (8, 0)


def files():
    return {path.name: path.read_bytes() for path in RUN.iterdir()}


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("loop.yaml", "tokens: 10}", "tokens: 11}", "the scenario loop has changed"),
        ("mine.py", "messages\n", "messages[:]\n", "the arm ./mine.py has changed"),
    ],
)
def test_a_changed_scenario_or_arm_is_refused(cli, start, server, write, file, old, new, named):
    write("mine.py", "def arm(messages):\n    return messages\n")
    server.on_request = refusing(2)
    cli(*start(), "--arm", "./mine.py")
    before = files()
    write(file, Path(file).read_text().replace(old, new))
    printed = cli(*server.resume, "--arm", "./mine.py")
    assert printed.code == 2 and named in printed.err
    assert len(server.heard) == 2 and files() == before


def test_a_folder_that_another_process_holds_is_refused(cli, start, server):
    server.on_request = refusing(2)
    cli(*start(), "--arm", "prefix")
    with open_folder(RUN, None):
        code, said = apart(server.resume)
    assert code == 2 and "another process is writing" in said and len(server.heard) == 2
    assert cli(*server.resume).code == 0


FAN_OUT = """
    arms: [prefix]
    fan_out: {lanes: 3, copies: 2, concurrency: 3}
    system: ["Lane {{lane}}, copy {{copy}}", {tokens: 100}]
    turns:
      - {repeat: TURNS, user: {tokens: 10}, reply: {tokens: 10}}
"""
SUMMARISE = """
    arms: ["summarise:threshold=400,keep=100,summary_tokens=30"]
    turns:
      - {repeat: TURNS, user: {tokens: 100}, reply: {tokens: 50}}
"""


@pytest.mark.parametrize(
    ("scenario", "turns", "summaries"),
    [(FAN_OUT, 2, False), (SUMMARISE, 7, True)],
    ids=["fan", "sum"],
)
def test_parallel_calls_and_summaries_resume_and_replay(
    cli, start, server, scenario, turns, summaries
):
    cli(*start(turns, scenario))
    calls, whole = len(ledger()), work()
    assert any(call["purpose"] == "summary" for call in ledger()) == summaries
    shutil.copytree(RUN, "whole")
    for recorded in (2, 4, calls - 1):
        shutil.copytree("whole", RUN, dirs_exist_ok=True)
        for name, left in (("trace", recorded), ("usage", recorded), ("trials", 0)):
            cut(f"{name}.jsonl", left)
        server.heard.clear()
        assert cli(*server.resume).code == 0
        assert len(server.heard) == calls - recorded and work() == whole
        assert sorted(call["call"] for call in ledger()) == list(range(1, calls + 1))
        assert cli("run", "--replay", RUN, "--out", f"replay-{recorded}").code == 0
        assert len(server.heard) == calls - recorded and work(f"replay-{recorded}") == whole


def test_a_cap_given_on_resume_stays(cli, start, server):
    server.on_request = refusing(2)
    cli(*start(4), "--arm", "prefix")
    assert cli(*server.resume, "--max-cost", 0.7).code == 3
    assert cli(*server.resume).code == 3
    assert sum(call["cost"] or 0 for call in ledger()) <= 0.7


def test_a_failure_that_was_traced_but_not_billed_is_asked_again(cli, start, server):
    server.on_request = refusing(3)
    cli(*start(), "--arm", "prefix")
    cut("usage.jsonl", 2)
    cut("trials.jsonl", 0)
    assert cli(*server.resume).code == 0
    assert (len(server.heard), sum(work().values())) == (5, 4)
    assert cli("run", "--replay", RUN).code == 0


def test_a_fan_out_that_ended_in_an_error_replays_to_it(cli, start, server):
    server.on_request = refusing(1)
    assert cli(*start(2, FAN_OUT)).code == 3
    replayed = cli("run", "--replay", RUN)
    assert replayed.code == 3 and "HTTP 401" in replayed.err
    assert cli(*server.resume).code == 0 and server.repeats == 1
