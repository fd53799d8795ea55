import json
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx2
import openai
import pytest

from outlast.io.read import limits
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.tokenizers import count_tokens
from outlast.llm.providers.profile import Provider
from outlast.llm.server.faults import Faults
from outlast.llm.server.model import ReplyScript
from support.serving import serving

# 3 tokens a request and 4 a message.
PROMPT = [{"role": "user", "content": generate("prompt", 293)}]
CALL = {"id": "c", "type": "function", "function": {"name": "read", "arguments": "{}"}}


@pytest.fixture(scope="module")
def http():
    with serving(context_limit=1000) as url, httpx2.Client(base_url=url, trust_env=False) as client:
        yield client


@pytest.fixture
def sdk(http):
    return openai.OpenAI(base_url=http.base_url, api_key="any", http_client=http, max_retries=0)


def test_the_sdk_gets_exact_replies_and_a_warming_cache(sdk):
    asked = {"model": "warming", "messages": PROMPT}
    first = sdk.chat.completions.create(**asked, max_tokens=120)
    text = first.choices[0].message.content
    assert count_tokens(text) == first.usage.completion_tokens == 120
    assert (first.usage.prompt_tokens, first.usage.prompt_tokens_details.cached_tokens) == (300, 0)
    *chunks, last = sdk.chat.completions.create(
        **asked, max_completion_tokens=120, stream=True, stream_options={"include_usage": True}
    )
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
    assert (last.choices, last.usage.prompt_tokens_details.cached_tokens) == ([], 256)


def test_a_stream_has_no_usage_unless_asked(sdk):
    chunks = list(sdk.chat.completions.create(model="m", messages=PROMPT, stream=True))
    assert not any(chunk.usage for chunk in chunks)
    assert chunks[-1].choices[0].finish_reason == "stop"


def test_the_window_holds_the_prompt_and_the_output_limit(sdk):
    assert sdk.chat.completions.create(model="m", messages=PROMPT, max_tokens=700).usage
    with pytest.raises(openai.BadRequestError) as raised:
        sdk.chat.completions.create(model="m", messages=PROMPT, max_tokens=701, stream=True)
    assert raised.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    ("script", "expected"), [(None, (16_000, "length")), (ReplyScript(), (16, "stop"))]
)
def test_a_high_limit_is_filled_too_unless_a_test_scripts_the_replies(script, expected):
    with serving(script=script) as url:
        body = {"messages": PROMPT, "max_tokens": 16_000}
        reply = httpx2.post(f"{url}/chat/completions", json=body, trust_env=False).json()
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == expected


def test_models(sdk):
    assert [(model.id, model.max_model_len) for model in sdk.models.list()] == [("default", 1000)]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"{", "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="deep"),
        ([], "JSON object"),
        ({"messages": []}, "at least one"),
        ({"messages": ["hi"]}, "Message 0"),
        ({"messages": [{"role": "robot"}]}, "robot"),
        ({"messages": PROMPT, "max_tokens": 0}, "max_tokens"),
        ({"messages": PROMPT, "max_tokens": "9"}, "max_tokens"),
        ({"messages": PROMPT, "tools": {"a": 1}}, "tools"),
        ({"messages": PROMPT, "stream": True, "stream_options": 1}, "stream_options"),
        ({"messages": [{"role": "tool", "tool_call_id": "c", "content": "x"}]}, "orphan"),
        ({"messages": [{"role": "assistant", "tool_calls": [CALL]}, *PROMPT]}, "unanswered"),
    ],
)
def test_malformed_bodies(http, body, said):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = http.post("chat/completions", content=content)
    assert response.status_code == 400
    assert said in response.json()["error"]["message"]


def test_odd_text_is_just_text(http):
    messages = [{"role": "user", "content": "<|endoftext|>\0\ud800"}]
    body = json.dumps({"model": "\ud800", "messages": messages})
    assert http.post("chat/completions", content=body).json()["model"] == "\ud800"


def test_other_routes_say_what_there_is(http):
    response = http.post("completions")
    assert response.status_code == 404 and "/v1/chat/completions" in response.text


def test_the_size_limits(monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_BYTES", 5000)
    with serving(context_limit=10**9) as url, httpx2.Client(base_url=url, trust_env=False) as http:
        for content in (b" " * 5001, iter([b" " * 5001])):
            assert http.post("chat/completions", content=content).status_code == 413
        huge = {"messages": PROMPT, "max_tokens": 10**8}
        assert "too large" in http.post("chat/completions", json=huge).text


def outcomes(seed, count):
    seen = []
    with (
        serving(Provider(), faults=Faults(0.7, ["429", "5xx", "cut"], seed)) as url,
        httpx2.Client(base_url=url, trust_env=False) as http,
    ):
        for _ in range(count):
            try:
                response = http.post("chat/completions", json={"messages": PROMPT})
                seen.append(response.json().get("usage") or response.status_code)
            except httpx2.RemoteProtocolError:
                seen.append("cut")
    return seen


def test_faults_are_seeded_and_leave_the_cache_alone():
    seen = outcomes(0, 25)
    assert seen == outcomes(0, 25) != outcomes(1, 25)
    assert {429, "cut"} < {outcome for outcome in seen if not isinstance(outcome, dict)}
    answered = [usage for usage in seen if isinstance(usage, dict)]
    assert answered[0] != seen[0]
    assert [usage["prompt_tokens_details"]["cached_tokens"] for usage in answered[:2]] == [0, 256]


@pytest.mark.slow
def test_the_command_prints_its_loopback_address():
    command = [sys.executable, "-m", "outlast", "serve", "--port", "0", "--context-limit", "4k"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert urlsplit(url).hostname == "127.0.0.1"
            assert (
                httpx2.get(f"{url}/models", trust_env=False).json()["data"][0]["max_model_len"]
                == 4000
            )
        finally:
            process.terminate()


def test_a_port_in_use(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        printed = cli("serve", "--port", taken.getsockname()[1])
    assert printed.code == 2 and "already in use" in printed.err


@pytest.mark.parametrize(
    "flags",
    [
        ["--fail-rate", "20"],
        ["--fault", "cut"],
        ["--fail-rate", "1", "--fault", "x"],
        ["--host", ""],
    ],
)
def test_bad_flags(cli, flags):
    printed = cli("serve", "--port", "0", *flags)
    assert printed.code == 2 and flags[-2] in printed.err
