"""What holds for any log, whole or damaged, in every format that has usage."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import outlast
from outlast.errors import InputError
from outlast.logs.sessions.detect import read_logs
from support.every_format import WRITERS
from support.logs import SESSION, save
from support.spoiling import spoiled

BILLED = [name for name in WRITERS if name != "openai-messages"]
BY_LINE = ["claude-code", "codex", "pi", "gemini-cli", "qwen-code", "otel", "openinference"]
INPUT, CACHED, OUTPUT = 2, 0.5, 8
few = settings(max_examples=10)

# The growth of the prompt, the share of it that was cached, and an output that is no placeholder.
COUNTS = st.tuples(st.integers(10, 90_000), st.floats(0, 1), st.integers(100, 9_000))
JUNK = st.binary(max_size=20).map(lambda data: b'{"' + data.translate(None, b'"\r\n\0'))


@pytest.fixture
def prices(write):
    rates = {"input": INPUT, "cached": CACHED, "output": OUTPUT}
    names = ("m", "claude-x", "gpt-5.1", "")
    return write("prices.json", json.dumps(dict.fromkeys(names, rates)))


def assert_adds_up(bill):
    total = bill["total"]
    json.dumps(bill, allow_nan=False)
    assert min(*bill["by_charge"].values(), *bill["by_content"].values()) >= -1e-12
    assert sum(bill["by_charge"].values()) == pytest.approx(total["cost"])
    assert sum(bill["by_content"].values()) == pytest.approx(total["input_cost"])
    assert sum(row["calls"] for row in bill["models"]) == total["calls"]


@pytest.mark.parametrize("name", BILLED)
@few
@given(st.lists(COUNTS, min_size=len(SESSION), max_size=len(SESSION)))
def test_the_bill_is_the_sum_of_the_calls(name, prices, counts):
    session, prompt = [], 0
    for call, (growth, share, output) in zip(SESSION, counts, strict=True):
        cached, prompt = int(prompt * share), prompt + growth
        session.append(replace(call, prompt=prompt, cached=cached, output=output))
    bill = outlast.spend(save("log", WRITERS[name](session)), prices=prices)
    prompt, cached, output = (
        sum(getattr(call, field) for call in session) for field in ("prompt", "cached", "output")
    )
    found = [bill["total"][f"{kind}_tokens"] for kind in ("prompt", "cached", "output")]
    assert found == [prompt, cached, output]
    cost = (prompt - cached) * INPUT + cached * CACHED + output * OUTPUT
    assert bill["total"]["cost"] == pytest.approx(cost / 1e6)
    assert_adds_up(bill)


def read_prompts(lines):
    Path("log").write_bytes(b"".join(line + b"\n" for line in lines))
    [log] = read_logs(Path("log"))
    return sorted(filter(None, (call.usage.prompt_tokens for call in log.billed))), log.faults


@pytest.mark.parametrize("name", BY_LINE)
@settings(max_examples=25)
@given(data=st.data())
def test_a_damaged_line_is_named_and_costs_only_that_line(name, data):
    lines = [json.dumps(line).encode() for line in WRITERS[name]()]
    whole = sorted(call.prompt for call in SESSION)
    at = data.draw(st.integers(0, len(lines) - 1))
    torn = lines[at][: data.draw(st.integers(1, len(lines[at]) - 1))]
    fault = f"left out what is not valid JSON in log: line {at + 1}."

    assert read_prompts([*lines[:at], data.draw(JUNK), *lines[at:]]) == (whole, [fault])
    left, faults = read_prompts([*lines[:at], torn, *lines[at + 1 :]])
    assert faults == [fault]
    assert left in (whole, *(whole[:lost] + whole[lost + 1 :] for lost in range(len(whole))))


@pytest.mark.slow
@pytest.mark.parametrize("name", BILLED)
@few
@given(data=st.data())
def test_odd_values_give_figures_that_add_up_or_a_plain_error(name, prices, data):
    path = save("log", data.draw(spoiled(WRITERS[name]())))
    try:
        assert_adds_up(outlast.spend(path, prices=prices))
        json.dumps(outlast.explain(path), allow_nan=False)
    except InputError as error:
        assert str(error).startswith("log")


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00+14:00", -1e308])
def test_a_time_that_no_calendar_has_is_no_time(time):
    first, *rest = WRITERS["trace"]()
    days = outlast.spend(save("log", [first | {"time": time}, *rest]), by="day")["days"]
    assert sorted(day["calls"] for day in days) == [1, len(rest)]


@pytest.mark.parametrize("data", [1.5, "text", ["hook"]])
def test_claude_codes_progress_may_hold_anything(data):
    lines = [*WRITERS["claude-code"](), {"type": "progress", "data": data}]
    assert outlast.spend(save("log", lines))["total"]["calls"] == len(SESSION)


def test_a_span_that_cannot_be_billed_is_mentioned(logged):
    spans = WRITERS["otel"]()
    spans[0]["attributes"]["gen_ai.usage.input_tokens"] = "n/a"
    assert outlast.spend(save("log", spans))["total"]["calls"] == len(SESSION) - 1
    assert "1 span with output but no count of input" in logged()


def test_a_log_that_is_skipped_for_its_lines_names_the_first():
    save("logs/sound", WRITERS["pi"]())
    save("logs/trace", [line | {"time": "noon"} for line in WRITERS["trace"]()])
    [skipped] = outlast.spend("logs")["skipped"]
    assert skipped["reason"].startswith("line 1: ") and "'noon'" in skipped["reason"]
