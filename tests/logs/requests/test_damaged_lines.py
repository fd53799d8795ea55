"""A damaged line costs that line, and the gap that it leaves is no finding."""

import json
from pathlib import Path

import pytest

from outlast.diagnosis.explain.explain import explain
from outlast.logs.requests.read import read_exchanges
from support.proxying import post, proxied
from support.serving import serving
from support.traces import SYSTEM, as_anthropic, call, chat, result, said, system, user

TRACE = Path("trace.jsonl")
DAMAGE = {
    "cut": lambda line: line[:60],
    "bytes": lambda line: line[:30] + b"\xff\xfe\r\0" + line[34:],
    "bracket": lambda line: line[line.index(b"[") :],
    "brace": lambda line: b"{",
    "number": lambda line: b"7",
    "shape": lambda line: b'{"messages": [7]}',
}


def conversation(changed_at=99):
    """Six requests that only append, but for one change to the system prompt."""
    history = [user("Begin.")]
    for turn in range(6):
        opening = system(("Late. " if turn >= changed_at else "") + SYSTEM * 10)
        yield chat(opening, *history, model="gpt-4o", max_tokens=5)
        history += [said(f"Step {turn}."), user(f"Then {turn}. " * 60)]


def written(records):
    TRACE.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return TRACE


def damage(path, number, how=DAMAGE["cut"]):
    lines = path.read_bytes().split(b"\n")
    lines[number - 1] = how(lines[number - 1])
    path.write_bytes(b"\n".join(lines))


def recorded(bodies):
    with serving() as upstream, proxied(upstream) as connection:
        for body in bodies:
            post(connection, body).read()
    return Path("out")


@pytest.mark.parametrize("number", [1, 3])
@pytest.mark.parametrize("how", DAMAGE)
def test_a_real_break_elsewhere_is_the_only_finding(logged, how, number):
    damage(written(conversation(changed_at=5)), number, DAMAGE[how])
    found = explain(TRACE)
    assert (found.requests, found.conversations) == (5, 1)
    assert [each.request for each in found.findings] == [4]
    assert f"trace.jsonl:{number}:" in logged()


@pytest.mark.parametrize("how", ["cut", "bytes", "shape"])
@pytest.mark.parametrize(
    "command",
    [
        "explain {0}",
        "compare --cold-run {0} --warm-run {0}",
        "spend {0}",
        "import {0}",
        "run {0} --arm prefix",
    ],
)
def test_every_command_goes_on_and_names_the_line(cli, command, how):
    response = {"usage": {"prompt_tokens": 2000, "completion_tokens": 9}}
    written({"request": body, "response": response} for body in conversation())
    damage(TRACE, 3, DAMAGE[how])
    printed = cli(*command.format(TRACE).split())
    told = printed.err + printed.out
    assert printed.code == 0 and ("trace.jsonl:3" in told or "trace.jsonl: line 3" in told)


@pytest.mark.parametrize(("changed_at", "expected"), [(99, []), (2, []), (3, [2]), (5, [4])])
def test_the_usage_tells_a_lost_requests_break_from_the_next_ones(changed_at, expected):
    folder = recorded(conversation(changed_at))
    damage(folder / "requests.jsonl", 3)
    assert [each.request for each in explain(folder).findings] == expected


def test_a_gap_does_not_put_the_last_marker_out_of_reach():
    history, bodies = [system(SYSTEM * 20), user("Begin.")], []
    for turn in range(4):
        bodies.append(as_anthropic(chat(*history, model="claude-sonnet-4-5")))
        ids = [f"c{turn}{n}" for n in range(7)]
        for name in ids:
            history.append(call(name, text="Next."))
        history[-7:] = [
            said("Next.", tool_calls=[each["tool_calls"][0] for each in history[-7:]]),
            *(result(name, f"{name} is fine. " * 30) for name in ids),
        ]
    assert explain(written(bodies)).findings == []
    damage(TRACE, 3)
    assert explain(TRACE).findings == []


@pytest.mark.parametrize(
    ("name", "how", "lost"),
    [
        ("requests.jsonl", lambda line: line[:60] + b"\n" + line[60:], []),
        ("responses.jsonl", DAMAGE["bytes"], [None]),
        ("responses.jsonl", DAMAGE["shape"], [None]),
    ],
)
def test_each_other_request_of_a_recording_keeps_its_own_response(logged, name, how, lost):
    folder = recorded(conversation())
    sizes = [each.response.usage.prompt_tokens for each in read_exchanges(folder)]
    damage(folder / name, 3, how)
    left = [each.response.usage.prompt_tokens for each in read_exchanges(folder)]
    assert left == [*sizes[:2], *lost, *sizes[3:]]
    assert f"{name}:3" in logged()
