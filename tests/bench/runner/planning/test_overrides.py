import shlex
from pathlib import Path

import pytest

import outlast
from outlast.bench.ledger.folder import read_run
from outlast.gate.record_again import record_again_command

CHAT = """
    params: {pause: 1m, unused: 1}
    system: {tokens: 600}
    arms: [prefix, keep-warm]
    turns: [{repeat: 2, idle: "{{pause}}", user: Hello., reply: Hello.}]
"""
PROFILE = """
    cache: {rule: breakpoint, ttl: 5m}
    prices: {input: 2, cached: 0.2, cache_write: 2.5, output: 10}
"""


@pytest.fixture
def chat(write):
    return write("chat.yaml", CHAT).name


def costs(report):
    return {trial["arm"]: trial["cost"] for trial in report["trials"]}


def test_a_stored_run_keeps_what_was_set(cli, chat, write):
    flags = ["--provider", write("own.yaml", PROFILE).name, "--format", "json"]
    flags += ["--set", "price.cached=$0.05", "--set", "pause=6m", "--set", "keep-warm.minutes=9"]
    first = costs(cli("run", chat, *flags, "--out", "first").json)
    assert first != costs(cli("run", chat, *flags[:4], "--out", "plain").json)
    assert costs(outlast.run(replay="first", out="replayed")) == first
    assert cli("check", "replayed", "--baseline", "first").code == 0
    assert "differ from the baseline's" in cli("check", "plain", "--baseline", "first").out
    again = shlex.split(record_again_command(read_run(Path("first"))))[1:]
    assert costs(cli(*again, "--format", "json").json) == first
    for name in ("trials.jsonl", "usage.jsonl", "trace.jsonl"):
        Path("first", name).write_text("")
    assert "takes `set` from the run" in cli("run", "--resume", "first", "--set", "pause=1m").err
    assert costs(outlast.run(resume="first")) == first


def test_a_setting_reaches_an_arm_in_a_chain_and_the_baseline(chat):
    chain = "dedupe-reads+keep-warm"
    arms = ["keep-warm:minutes=5", chain]
    report = outlast.run(chat, arm=arms, baseline=chain, set={"keep-warm.minutes": 9})
    assert [*costs(report)] == ["keep-warm:minutes=5", f"{chain}:minutes=9"]
    assert report["verdicts"][0]["baseline"] == f"{chain}:minutes=9"


def test_a_setting_reaches_an_arm_in_a_file_and_an_object(chat, write):
    def mine(messages, keep=1):
        return messages

    write("own.py", "def transform(messages, keep=1, other=1):\n    return messages\n")
    arms = [mine, "own.py:transform:other=2"]
    report = outlast.run(chat, arm=arms, set=["mine.keep=2", "own.keep=3"])
    assert [*costs(report)] == ["mine:keep=2", "own.py:transform:other=2,keep=3"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--set paws=1m",
            "Choose from: pause, unused, turns, context_limit, provider, model, opening",
        ),
        ("--set price.read=1", "price.output, keep-warm.minutes."),
        ("--set summarise.keep=1", "add it with --arm"),
        ("--set keep-warm.minute=1", "Did you mean 'minutes'?"),
        ("--set keep-warm.minutes=1 --arm keep-warm:minutes=2", "--arm sets it too"),
        ("--set turns=1 --turns 2", "--turns sets it too"),
        ("--set turns=0", "Use 1 or more"),
        ("--set price.cached=0,1", "Use a point for decimals"),
        ("--set price.cached=1 --provider groq --model unheard-of", "with --price"),
        ("--set unused=2", "changes nothing"),
    ],
)
def test_a_mistake_names_its_fix(cli, chat, flags, message):
    assert message in cli("run", chat, *flags.split()).err


def test_a_program_goes_by_its_files_name_without_the_ending(write):
    write("trim.yaml", "kind: filter\ncommand: [cat]\nsettings: {keep: 1}\n")
    report = outlast.run("smoke", arm="trim.yaml", set={"trim.keep": 3}, turns=1)
    assert [*costs(report)] == ["trim.yaml:keep=3"]
