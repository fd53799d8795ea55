"""CPU per call on one conversation: 100 turns of 1,000 new tokens."""

import contextlib
import http.client
import io
import itertools
import json
import shutil
import time
from pathlib import Path
from urllib.parse import urlsplit

from measuring import measure

from outlast import run
from outlast.cli import main
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.vocabularies import load_encoding

TURNS, NEW_TOKENS, REPEATS = 100, 1_000, 30
MESSAGES = [generate(turn, NEW_TOKENS) for turn in range(TURNS)]
AIPERF_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"  # it must load one, even to count nothing
_seeds = itertools.count()


def per_call(play, repeats=1):
    """Seconds of this process's CPU for each turn after the first, so start-up drops out."""

    def timed(turns):
        start = time.process_time()
        play(turns)
        return time.process_time() - start

    timed(1)
    return (timed(TURNS) - timed(1)) / (TURNS - 1) / repeats


def prompts(turns):
    history = []
    for text in MESSAGES[:turns]:
        history.append({"role": "user", "content": text})
        yield history
        history.append({"role": "assistant", "content": "ok"})


def post(connection, body):
    connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
    return connection.getresponse().read()


def connect(base_url):
    return contextlib.closing(http.client.HTTPConnection(urlsplit(base_url).netloc))


def bare_loop(base_url):
    def play(turns):
        for _ in range(REPEATS):
            with connect(base_url) as connection:
                for messages in prompts(turns):
                    body = json.dumps({"model": "m", "messages": messages}).encode()
                    json.loads(post(connection, body))

    return per_call(play, REPEATS)


def retokenising():
    encoding = load_encoding("cl100k_base")

    def play(turns):
        for messages in prompts(turns):
            sum(len(encoding.encode_ordinary(message["content"])) for message in messages)

    return per_call(play)


def outlast(*flags, arm="prefix", repeats=REPEATS):
    """The whole command, with its report. Each repeat has new texts, too many to remember."""
    scenario = Path("conversation.yaml")
    scenario.write_text(f"turns: [{{repeat: {TURNS}, user: {{tokens: {NEW_TOKENS}}}, reply: ok}}]")

    def play(turns):
        more = [f"--turns={turns}", f"--seed={next(_seeds)}", f"--repeats={repeats}", *flags]
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            code = main(["run", str(scenario), f"--arm={arm}", "--out=calls", *more])
        shutil.rmtree("calls")
        assert code == 0

    return per_call(play, repeats)


def in_windows(provider, *sizes):
    """For each size, over the 50 calls around that many messages of one conversation."""
    spans = [(messages // 2 - 25, messages // 2 + 25) for messages in sizes]
    clock = dict.fromkeys(itertools.chain(*spans))

    def arm(context, env):
        if env.turn in clock:
            clock[env.turn] = time.process_time()
        return context

    turn = {"repeat": max(clock), "user": {"tokens": 150}, "reply": {"tokens": 50}}
    flags = {"provider": provider, "context_limit": "1M", "seed": next(_seeds)}
    run({"turns": [turn]}, arm=arm, out="window", **flags)
    shutil.rmtree("window")
    return [(clock[last] - clock[first]) / (last - first) for first, last in spans]


def aiperf(program, base_url):
    def timed(turns):
        session = {"session_id": "s", "turns": [{"text": text} for text in MESSAGES[:turns]]}
        Path("turns.jsonl").write_text(json.dumps(session))
        flags = (
            "--endpoint-type chat --input-file turns.jsonl --custom-dataset-type multi-turn "
            "--conversation-num 1 --concurrency 1 --workers-max 1 --record-processors 1 --ui none "
            "--no-gpu-telemetry --no-server-metrics --use-server-token-count"
        )
        named = ["-m", "m", "--url", base_url.removesuffix("/v1"), "--tokenizer", AIPERF_TOKENIZER]
        return measure(program, "profile", *named, *flags.split()).seconds

    return (timed(TURNS) - timed(1)) / (TURNS - 1)
