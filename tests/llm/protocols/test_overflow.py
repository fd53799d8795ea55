"""Overflows that are known by their numbers alone."""

import pytest

from outlast.llm.protocols.failures import read_failure
from outlast.llm.protocols.overflow import named_limit
from support.mocking import URL, call_of, cases, endpoint_for, say


def judged(error, status=400, prompt=130_000, output=500):
    body = {"error": {"message": error} if isinstance(error, str) else error}
    return read_failure(status, body).for_request(prompt, output)


@pytest.mark.parametrize("status", [200, 400, 401, 413, 422, 500])
@pytest.mark.parametrize(
    "error",
    [
        "Die Anfrage hat 131.500 Token, erlaubt sind 128.000.",
        "La requête compte 131\u202f500 jetons pour 128 000 permis",
        "Eingabe 131'500, Grenze 128'000",
        "got 1,31,500; room for 1,28,000",
        "131500/128000",
        "131,500 tokens for a 128K-token model",
        "トークン数131500は上限128000を上回ります",
        "共131500个，最多12.8万",  # noqa: RUF001
        "١٣١٥٠٠ من ١٢٨٠٠٠",
        "2026-03-04T10:11:12.345Z req_8812 (request id: 4411) llama-3-8192: 131500 vs 128000",
        "Error code: 400 - capped at 128000 tokens, got 131500",
        {"message": "No.", "have": 131_500, "room": 128_000, "requestId": 7001, "code": 1210},
    ],
)
def test_a_count_beside_a_smaller_limit_is_an_overflow_and_names_the_window(error, status):
    failure = judged(error, status)
    assert (failure.kind, named_limit(failure.words)) == ("exhausted", 128_000)


@pytest.mark.parametrize(
    ("count", "overflows"), [(4_999, False), (5_000, True), (30_000, True), (30_001, False)]
)
def test_the_count_is_between_half_and_three_times_ours(count, overflows):
    failure = judged(f"{count} de 4096", prompt=10_000, output=0)
    assert (failure.kind == "exhausted") == overflows


def test_the_count_may_include_the_output_limit_but_is_not_that_limit():
    probe = {"prompt": 20, "output": 2_000_000}
    assert named_limit(judged("2000024 de 8192", **probe).words) == 8192
    assert judged("2000000 de 8192", **probe).kind == "fatal"


def test_of_two_smaller_numbers_neither_is_taken_for_the_window():
    failure = judged("131500 Token, 3500 mehr als 128000")
    assert (failure.kind, named_limit(failure.words)) == ("exhausted", None)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (402, "131500 de 128000"),
        (429, "131500 de 128000"),
        (200, {"code": 429, "message": "131500 de 128000"}),
        (413, "TPM: 131500 of 128000"),
        (400, "131.500 Token pro Minute, erlaubt sind 128.000"),
        (403, "Quota: 131500 of 128000"),
        (400, "131500 output tokens, of 128000"),
        (400, "max_tokens: 131500 > 128000"),
        (500, "failed on 131500 tokens"),
        (500, "failed on 131500 tokens, with room for 200000000"),
        (500, "failed on 131500 tokens: Tue, 29 Dec 2026 10:11:12, 29.12.2026, 2026-12-29"),
        (500, "failed on 131500 tokens (id 4411, trace 550e8400-1234-4111-a716, gpt-4-32k)"),
        (502, "131500 tokens: 10.0.0.1:8080 gave HTTP 503 after 30000 ms"),
        (413, "131500 bytes of 128000 bytes"),
        (422, "bad JSON at line 300 column 131500"),
        (500, {"message": "No.", "id": 131_500, "created": 1_700_000_000, "code": 1210}),
        (500, {"message": "No.", "usage": {"prompt_tokens": 131_500, "cached_tokens": 9000}}),
    ],
)
def test_other_numbers_make_no_overflow(status, error):
    assert judged(error, status).kind != "exhausted"


@pytest.mark.parametrize("case", cases("errors"), ids=lambda case: case["id"])
def test_no_known_error_changes_its_kind_with_the_prompt(case):
    failure = read_failure(case["status"], case["body"], case["headers"])
    kinds = {failure.for_request(2**power, 500).kind for power in range(5, 22)}
    assert kinds == {failure.kind}


def test_a_full_llama_cpp_server():
    assert judged("context shift is disabled", 500).kind == "exhausted"


@pytest.mark.parametrize("size", ["128.000", "128 000", "128k"])
def test_a_named_window_is_read_whole(size):
    assert named_limit(f"maximum context length is {size} tokens") == 128_000


def test_a_live_call_and_its_replay_go_by_our_count(httpx2_mock):
    httpx2_mock.post(URL).respond(500, json={"error": "Zu lang", "ist": 1100, "grenze": 1024})
    call = call_of(say("user", "word " * 1000))
    answer = endpoint_for().send(call)
    assert (answer.status, answer.attempts) == ("exhausted", 1)
    assert endpoint_for().replay(call.request, answer.exchange) == answer
    assert endpoint_for(retries=0).send(call_of()).status == "error"
