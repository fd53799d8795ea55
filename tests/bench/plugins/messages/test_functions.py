"""Any function as an arm: by name, as an object, async, and however it misbehaves."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path
from typing import ClassVar

import openai
import pytest

import outlast
from outlast.bench.ledger.folder import read_manifest, read_trace
from outlast.bench.plugins.arm_spec import resolve_arm
from outlast.errors import InputError
from support.playing import play

CHAT = {"system": "Be brief.", "turns": [{"repeat": 4, "user": "Say {{turn}}.", "reply": "Said."}]}
CHAT_YAML = json.dumps(CHAT, indent=1)


def lengths(folder):
    """How many messages each call sent, the system prompt among them, by arm."""
    found = {}
    for call in read_trace(Path(folder)):
        found.setdefault(call.trial.arm, []).append(len(call.request.messages))
    return found


def newest(messages, keep=1):
    return [messages[0], *messages[1:][-keep:]]


class Counting(outlast.Arm):
    """Adds a note at every `every`th call."""

    every: int = 2

    def __post_init__(self):
        self.calls, self.lock = [], threading.Lock()

    def __call__(self, context, env):
        self.calls.append(env.step)
        return context if len(self.calls) % self.every else context.append(outlast.Note("Hm."))


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("shop/context.py:newest", 2),
        ("shop/context.py:newest:keep=3", 4),
        ("shop.context:newest:keep=3", 4),
        ("shop.context:Manager.trim", 2),
        ("shop.context:manager.trim+prefix", 2),
        ("scripts/try.py:newest", 2),
        ("scripts/try.py:keep=5", 6),
        ("copy:deepcopy", 8),
    ],
)
def test_a_function_is_found_by_file_or_module(write, text, last):
    write("shop/__init__.py", "")
    write("shop/sizes.py", "KEEP = 1")
    source = """
        from .sizes import KEEP
        def newest(messages, keep=KEEP): return [messages[0], *messages[1:][-keep:]]
        class Manager:
            trim = staticmethod(newest)
        manager = Manager()
    """
    write("shop/context.py", source)
    write("scripts/try.py", "from shop.context import newest\narm = newest")
    assert len(play(CHAT_YAML, text).requests[-1]["messages"]) == last


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mine.py:newst", "defines no 'newst'. Did you mean 'newest'"),
        ("mine:SIZE", "int is not an arm"),
        ("mine.py", "Add :NAME"),
        ("absent.module:trim", "nor a module that is installed or under the working directory"),
        ("sumarise:keep", "Did you mean 'summarise'"),
    ],
)
def test_a_name_that_leads_nowhere_is_bad_input(write, text, words):
    write("mine.py", "SIZE = 1\ndef newest(messages): return messages")
    with pytest.raises(InputError, match=words):
        resolve_arm(text)


def test_a_scenario_cannot_name_a_module(write):
    write("mine.py", "open('ran', 'w').close()\ndef trim(messages): return messages")
    with pytest.raises(InputError, match="unknown arm 'mine'"):
        outlast.run({**CHAT, "arms": ["mine:trim"]})
    assert not Path("ran").exists()


def test_two_versions_of_an_arm_each_get_their_own_helper(write):
    for version in (1, 3):
        write(f"v{version}/helper.py", f"KEEP = {version}")
        write(f"v{version}/a.py", "from helper import KEEP\ndef arm(m): return m[:1] + m[-KEEP:]")
    outlast.run(CHAT, arm=["v1/a.py", "v3/a.py"], out="out")
    assert [sent[-1] for sent in lengths("out").values()] == [2, 4]
    write("v3/helper.py", "KEEP = 2 + 3")
    outlast.run(CHAT, arm="v3/a.py", out="edited")
    assert lengths("edited")["v3/a.py"][-1] == 6


def test_a_bare_file_keeps_the_digest_that_stored_runs_have(write):
    write("shop/__init__.py", "")
    write("shop/sizes.py", "KEEP = 1")
    write("shop/helper.py", "LAST = 1")
    write("shop/a.py", "import helper, shop.sizes\ndef arm(messages): return messages")
    assert resolve_arm("shop/a.py").digest == "3cb27a23ff08f6219b52a0f2"


def test_objects_are_arms_and_each_trial_gets_its_own_copy():
    third = Counting(every=3)
    arms = [newest, partial(newest, keep=3), lambda m: m, Counting(), third, "newest:keep=5"]
    run = outlast.run(CHAT, arm=arms, baseline=third, repeats=2, out="out")
    assert lengths("out") == {
        "newest": [2, 2, 2, 2] * 2,
        "newest(keep=3)": [2, 4, 4, 4] * 2,
        "lambda": [2, 4, 6, 8] * 2,
        "Counting(every=2)": [2, 5, 7, 10] * 2,
        "Counting(every=3)": [2, 4, 7, 9] * 2,
        "newest:keep=5": [2, 4, 6, 6] * 2,
    }
    assert (third.calls, {trial["scenario"] for trial in run["trials"]}) == ([], {"scenario"})
    assert read_manifest(Path("out")).settings["baseline"] == "Counting(every=3)"


def test_an_object_that_holds_a_client_is_still_copied():
    class Manager:
        def __init__(self):
            self.client = openai.OpenAI(base_url="http://127.0.0.1:9/v1", api_key="none")
            self.calls = 0

        def trim(self, messages):
            self.calls += 1
            return newest(messages, 1 if self.calls > 2 else 9)

    outlast.run(CHAT, arm=Manager().trim, repeats=2, out="out")
    assert lengths("out") == {"trim": [2, 4, 2, 2] * 2}


def test_a_partial_and_its_arguments_are_copied_too():
    def trim(messages, seen):
        seen.append(None)
        return newest(messages, 1 if len(seen) > 2 else 9)

    outlast.run(CHAT, arm=partial(trim, seen=[]), repeats=2, out="out")
    assert lengths("out") == {"trim": [2, 4, 2, 2] * 2}


def test_tune_searches_an_objects_settings():
    class Recent(outlast.Arm):
        keep: int = 9
        search: ClassVar = {"keep": [7, 8]}

        def __call__(self, context, env):
            return context.with_items(context.items[-self.keep :])

    assert outlast.tune(CHAT, arm=["dedupe-reads", Recent()])["candidates"] == 1 + 1 + 3


def test_a_function_does_not_take_the_name_of_a_built_in_arm():
    def prefix(messages):
        return newest(messages)

    outlast.run(CHAT, arm=["prefix", prefix], out="out")
    assert lengths("out") == {"prefix": [2, 4, 6, 8], "prefix-2": [2, 2, 2, 2]}


def test_a_run_of_objects_goes_on_only_when_given_them_again(cli, logged):
    stopped = outlast.run(CHAT, arm=newest, max_total_tokens=70, out="out")
    assert stopped["trials"][0]["status"] == "budget"
    assert "the same call of outlast.run, and resume='out'" in logged()
    for flag in ("--resume", "--replay"):
        printed = cli("run", flag, "out")
        assert (printed.code, "as an object: scenario, newest" in printed.err) == (2, True)
    resumed = outlast.run(CHAT, arm=newest, max_total_tokens="1M", resume="out")
    assert resumed["trials"][0]["turns_completed"] == 4
    assert outlast.run(CHAT, arm=newest, replay="out")["trials"] == resumed["trials"]


def test_an_instance_with_other_settings_does_not_resume_a_run():
    outlast.run(CHAT, arm=Counting(every=2), out="out")
    with pytest.raises(InputError, match="the arm Counting has changed"):
        outlast.run(CHAT, arm=Counting(every=3), resume="out")


def test_objects_stay_in_this_process(logged):
    seen = set()
    outlast.run(CHAT, arm=lambda m: seen.add(os.getpid()) or m, repeats=2, jobs=2)
    assert (seen, "one at a time" in logged()) == ({os.getpid()}, True)
    with pytest.raises(InputError, match=r"cannot go to a worker. Name it as 'FILE.py:NAME'"):
        outlast.run(CHAT, arm=newest, scheduler="tcp://127.0.0.1:1")


def test_data_plays_as_the_same_file_does(write):
    write("notes.txt", "Be thorough.")
    data = {**CHAT, "name": "chat", "system": {"file": Path("notes.txt")}}
    file = write("chat.yaml", json.dumps(data, default=str))
    assert outlast.run(data, arm="prefix")["trials"] == outlast.run(file, arm="prefix")["trials"]


def test_a_trace_is_a_scenario():
    said = [{"role": role, "content": f"{n}"} for n, role in enumerate(["user", "assistant"] * 3)]
    trace = [
        {"request": {"messages": said[:end]}, "response": {"choices": [{"message": said[end]}]}}
        for end in (1, 3, 5)
    ]
    assert outlast.run(trace, arm="prefix")["trials"][0]["calls"] == 3


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"turns": [{"usr": "Hi"}]}, r"scenario\['turns'\]\[0\]\['usr'\]: .* Did you mean 'user'"),
        ({"turns": [{"user": {1}}]}, "it holds a set"),
        (["smoke", "review"], "each as an argument of its own"),
    ],
)
def test_bad_data_is_named_by_its_keys(data, words):
    with pytest.raises(InputError, match=words):
        outlast.run(data)


def test_async_arms_work_even_inside_a_running_loop():
    loops = set()

    async def plain(messages):
        loops.add(asyncio.get_running_loop())
        return await asyncio.to_thread(newest, messages)

    class Items(outlast.Arm):
        async def __call__(self, context, env):
            await asyncio.sleep(0)
            return context.with_items(context.items[-3:])

    async def notebook():
        outlast.run(CHAT, arm=[plain, Items, "Items+plain"], out="out")

    asyncio.run(notebook())
    assert lengths("out") == {"plain": [2] * 4, "Items": [2, 4, 4, 4], "Items+plain": [2] * 4}
    assert len(loops) == 1


class Unprintable(BaseException):
    def __str__(self):
        raise ValueError


@pytest.mark.parametrize(
    "error",
    [asyncio.CancelledError, GeneratorExit, Unprintable, SystemExit, partial(OSError, "\ud800")],
)
def test_whatever_an_arm_raises_ends_only_its_trial(error):
    def plain(messages):
        raise error()

    async def later(messages):
        raise error()

    *bad, good = outlast.run(CHAT, arm=[plain, later, "prefix"])["trials"]
    assert [trial["status"] for trial in (*bad, good)] == ["error", "error", "completed"]
    assert f"raised {type(error()).__name__} at test_functions.py:" in bad[0]["message"]


@pytest.mark.slow
def test_nothing_that_an_arm_prints_reaches_standard_output(write):
    source = """
        import atexit, ctypes, os, subprocess, sys
        def shout(when):
            print(when, "print")
            print(when, "original", file=sys.__stdout__)
            os.write(1, f"{when} descriptor".encode())
            subprocess.run(f"echo {when} child", shell=True)
            if os.name == "posix":
                ctypes.CDLL(None).puts(f"{when} C".encode())
        shout("loading")
        atexit.register(shout, "leaving")
        class Loud:
            def __init__(self): shout("making")
            async def __call__(self, messages):
                shout("playing")
                return messages
    """
    write("loud.py", source)
    flags = "--turns 1 --arm loud:Loud --repeats 2 --jobs 2 --format json"
    command = [sys.executable, "-m", "outlast", "run", "smoke", *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert [trial["status"] for trial in json.loads(done.stdout)["trials"]] == ["completed"] * 2
    assert "playing child" in done.stderr


def test_a_marker_for_an_hour_is_priced_and_kept_for_an_hour():
    def mark(messages):
        marker = {"type": "ephemeral", "ttl": "1h"}
        part = {"type": "text", "text": messages[-1]["content"], "cache_control": marker}
        return [*messages[:-1], {**messages[-1], "content": [part]}]

    turn = {"repeat": 3, "idle": "20m", "user": "Go on.", "reply": "Done."}
    chat = {"system": {"tokens": 5000}, "turns": [turn]}
    [marked] = outlast.run(chat, arm=mark, provider="anthropic")["trials"]
    [hourly] = outlast.run(chat, arm="prefix", provider="anthropic-1h")["trials"]
    assert marked["cost"] == pytest.approx(hourly["cost"])
