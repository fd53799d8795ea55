import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.failures import read_failure
from outlast.llm.protocols.response import read_response
from outlast.llm.protocols.usage import read_usage
from support.mocking import USAGE, cases


@pytest.mark.parametrize("case", cases("usage"), ids=lambda case: case["id"])
def test_every_known_shape(case):
    usage = read_usage(case["body"])
    assert {name: getattr(usage, name) for name in case["expect"]} == case["expect"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"usage": None}, Usage()),
        ({"usage": dict.fromkeys(USAGE, 0)}, Usage()),
        ({"usage": {"prompt_tokens": "12", "completion_tokens": 3.0}}, Usage(12, None, None, 3)),
        ({"usage": {"prompt_tokens": -1, "completion_tokens": True, "cost": "NaN"}}, Usage()),
        ({"usage": {"prompt_tokens": 9, "cost": 0}}, Usage(9, billed_cost=0)),
        ({"timings": {"cache_n": 32, "prompt_n": 1, "predicted_n": 3}}, Usage(33, 32, None, 3)),
        ({"timings": {"prompt_n": 1}}, Usage()),
        ({"energy": {"energy_kwh": 0.5}}, Usage(energy_joules=1.8e6)),
        (
            {"usage": {"input_tokens": 0, "cache_read_input_tokens": 50, "output_tokens": 0}},
            Usage(50, 50, None, 0),
        ),
        (
            {"usage": {"prompt_tokens": 90, "cache_read_input_tokens": 0, "cached_tokens": 64}},
            Usage(90, 64),
        ),
        ({"usage": {"prompt_tokens": 7, "cache_read_input_tokens": 900}}, Usage(907, 900)),
        (
            {"usage": {"prompt_tokens": 9, "completion_tokens": 10, "reasoning_tokens": 150}},
            Usage(9, None, None, 160, 150),
        ),
        (
            {"usage": {"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}},
            Usage(billed_cost=3),
        ),
        (
            {"usage": {"cost": 1, "cost_details": {"upstream_inference_cost": 2}}},
            Usage(billed_cost=1),
        ),
    ],
)
def test_odd_shapes(body, expected):
    assert read_usage(body) == expected


@pytest.mark.parametrize(
    ("prompt", "cached", "total", "expected"),
    [
        (1000, 1001, 1005, Usage(1000, 1000, None, 5, excess_cached_tokens=1)),
        (1000, 1001, 2006, Usage(2001, 1001, None, 5)),
        (7, 900, 12, Usage(907, 900, None, 5)),
    ],
)
def test_the_total_tells_a_rounded_hit_from_a_prompt_without_it(prompt, cached, total, expected):
    counts = {"prompt_tokens": prompt, "completion_tokens": 5, "total_tokens": total}
    assert read_usage({"usage": counts | {"cached_tokens": cached}}) == expected


def test_a_compaction_is_billed_and_the_last_message_is_the_context():
    message = {"input_tokens": 30, "cache_read_input_tokens": 2000, "output_tokens": 10}
    compaction = {"input_tokens": 500, "cache_read_input_tokens": 60_000, "output_tokens": 900}
    advisor = {"type": "advisor_message", "model": "other", "input_tokens": 7, "output_tokens": 7}
    passes = [compaction | {"type": "compaction"}, advisor, message | {"type": "message"}]
    body = {"usage": message | {"iterations": passes}}
    usage = read_usage(body)
    assert (usage.prompt_tokens, usage.cached_tokens, usage.output_tokens) == (62_530, 62_000, 910)
    assert usage.context_tokens == 2030


def test_headers_fill_in_for_the_body():
    headers = {"X-Request-Cost-USD": "0.25", "Fireworks-Cached-Prompt-Tokens": "64"}
    assert read_usage({"usage": USAGE}, headers) == Usage(100, 64, None, 5, None, 0.25)
    assert read_usage({"usage": {"cost": 0.5}}, headers).billed_cost == 0.5
    assert read_usage({"usage": USAGE}, {"x-litellm-response-cost": "0.0"}).billed_cost is None


def test_the_last_usage_of_a_stream_wins():
    running = [{"usage": {"prompt_tokens": 100, "completion_tokens": n}} for n in (1, 2, 7)]
    padding = [{"usage": None}, {"usage": dict.fromkeys(USAGE, 0)}]
    assert read_usage(running + padding) == Usage(100, None, None, 7)


@pytest.mark.parametrize("rest", [{}, {"input_tokens": 7}, {"input_tokens": 0}])
def test_anthropics_last_event_need_not_repeat_the_cache_counts(rest):
    first = {"input_tokens": 7, "cache_read_input_tokens": 500, "cache_creation_input_tokens": 40}
    stream = [{"message": {"usage": first}}, {"usage": {"output_tokens": 95, **rest}}]
    assert read_usage(stream) == Usage(547, 500, 40, 95)


NAMES = sorted(
    {*USAGE, "usage", "choices", "delta", "message", "content", "tool_calls", "function", "index"}
    | {"error", "type", "code", "details", "finish_reason", "timings", "cost", "input_tokens"}
    | {"cached_tokens", "prompt_tokens_details", "cache_read_input_tokens", "cache_n", "prompt_n"}
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=4)
    ),
    max_leaves=10,
)


@settings(max_examples=50)
@given(ANY_JSON, st.sampled_from(["{}", "data: {}\n\n"]))
def test_any_json_gives_counts_that_could_be_true(body, frame):
    for shaped in (body, {"usage": body}, {"choices": [{"delta": body, "message": body}]}):
        usage = read_response(frame.format(json.dumps(shaped))).usage
        assert all(value is None or 0 <= value < 1e16 for value in vars(usage).values())
        if usage.prompt_tokens is not None:
            assert (usage.cached_tokens or 0) <= usage.prompt_tokens
    assert read_failure(400, body).words


@given(*[st.integers(1, 10**7)] * 4)
def test_openai_and_anthropic_shapes_of_one_call_agree(fresh, cached, written, output):
    prompt = fresh + cached + written
    details = {"cached_tokens": cached, "cache_write_tokens": written}
    shapes = [
        {"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": details},
        {"input_tokens": prompt, "output_tokens": output, "input_tokens_details": details},
        {
            "input_tokens": fresh,
            "output_tokens": output,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": written,
        },
    ]
    for shape in shapes:
        assert read_usage({"usage": shape}) == Usage(prompt, cached, written, output)


def test_reading_responses_does_not_import_the_sdk():
    code = "import sys, outlast.llm.protocols.response; sys.exit('openai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
