import time
from email.utils import formatdate

import pytest

from outlast.llm.protocols.failures import read_failure
from support.mocking import cases, completion


@pytest.mark.parametrize("case", cases("errors"), ids=lambda case: case["id"])
def test_every_known_error(case):
    failure = read_failure(case["status"], case["body"], case["headers"])
    assert failure.kind == case["expect"].removeprefix("context_")
    assert failure.next_step or failure.kind == "exhausted"


WORDINGS = {
    "exhausted": [
        "400 The input (9000 tokens) is longer than the model's context length (8192).",
        "400 Input is too long for requested model.",
        "400 Input tokens exceed the configured limit of 272000 tokens.",
        "400 Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
        "400 The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
        "400 'max_tokens' is too large: 500. This model's maximum context length is 4096 tokens",
        "400 max_tokens must be at least 1, got -186.",
        "403 Input token count + max_tokens parameter must be less than the context length",
        "500 Context size has been exceeded.",
    ],
    "fatal": [
        "400 max_tokens: 90000 > 64000, which is the maximum allowed number of output tokens",
        "400 Unknown field: rate_limit",
        "400 Unsupported parameter: thinking_budget",
        "429 Rate limit reached on tokens per day (TPD): Limit 100000",
    ],
    "retry": [
        "429 Rate limit reached on requests per min. Add a payment method at /account/billing.",
        "429 Too many tokens, please wait before trying again.",
        "429 Rate limit exceeded: reduce the length of the messages, or try again later.",
        "503 Loading model",
        "503 The model is temporarily unavailable: worker not found",
        "504 context deadline exceeded",
        "200 Something broke",
    ],
}


@pytest.mark.parametrize(("kind", "said"), [(k, s) for k in WORDINGS for s in WORDINGS[k]])
def test_other_wordings(kind, said):
    assert read_failure(int(said[:3]), {"error": {"message": said[4:]}}).kind == kind


def test_a_quoted_prompt_does_not_decide():
    body = {"detail": [{"msg": "Field required", "input": "why is the prompt too long?"}]}
    assert read_failure(422, body).kind == "fatal"


def test_a_reply_that_speaks_of_errors_is_none():
    assert read_failure(200, completion(error=None, note="context_length_exceeded")) is None


def test_html_is_reduced_to_its_words():
    page = "<html><style>p {}</style><h1>502 Bad&nbsp;Gateway</h1>" + "<p>x</p>" * 5000
    words = read_failure(502, page).words
    assert words.startswith("HTTP 502: 502 Bad Gateway x x") and len(words) < 600


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "1.5"}, 1.5),
        ({"retry-after": "5", "retry-after-ms": "4500"}, 4.5),
        ({"retry-after": formatdate(1030, usegmt=True), "date": formatdate(1000)}, 30),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        *(({"retry-after": junk}, None) for junk in ("soon", "-1", "nan", "inf", "")),
    ],
)
def test_retry_after(headers, seconds):
    assert read_failure(429, "", headers).retry_after == seconds


def test_a_date_without_the_servers_clock_goes_by_ours(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1000)
    assert read_failure(503, "", {"retry-after": formatdate(1007, usegmt=True)}).retry_after == 7


def test_geminis_delay_is_in_the_body():
    assert read_failure(429, [{"error": {"details": [{"retryDelay": "21s"}]}}]).retry_after == 21


def test_the_server_may_say_whether_to_retry():
    assert read_failure(500, "", {"x-should-retry": "false"}).kind == "fatal"
    assert read_failure(400, "", {"x-should-retry": "true"}).kind == "retry"


@pytest.mark.parametrize("status", [400, 401, 403, 413, 422, 500])
@pytest.mark.parametrize(
    "message",
    [
        "m-3k supports only 3K context.",
        "This model accepts at most 32,768 input tokens",
        "Too many input tokens. Max input tokens: 8192",
        "The conversation is too long for this model",
        "Your messages do not fit in the model's context",
        "Input is over the limit of 128k tokens",
        "输入内容过长",
    ],
)
def test_an_overflow_is_known_by_its_meaning(status, message):
    error = {"type": "authentication_error", "message": message}
    assert read_failure(status, {"type": "error", "error": error}).kind == "exhausted"


@pytest.mark.parametrize(
    ("status", "message", "kind", "advice"),
    [
        (429, "Too many tokens, please wait before trying again.", "retry", "later"),
        (429, "Your input is over the limit of 30000 tokens per minute", "retry", "later"),
        (401, "The access token is too long", "fatal", "Check the key"),
        (400, "tool choice requires --enable-auto-tool-choice", "fatal", "--tool-call-parser"),
        (400, "Function tools with reasoning_effort are not supported", "fatal", "--api responses"),
        (400, "property 'reasoning_content' is unsupported", "fatal", "reasoning_field"),
    ],
)
def test_what_only_sounds_like_one_and_what_to_do(status, message, kind, advice):
    failure = read_failure(status, {"error": {"message": message}})
    assert failure.kind == kind and advice in failure.next_step
