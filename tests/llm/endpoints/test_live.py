import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
import respx
from aiohttp import web

from outlast.errors import InputError
from outlast.llm.endpoints.client import HttpClient
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.profile import Provider
from outlast.llm.server.faults import Faults
from support.mocking import (
    BASE_URL,
    URL,
    USAGE,
    call_of,
    cases,
    completion,
    delta,
    endpoint_for,
    events,
    say,
)
from support.serving import hosting, serving

KEY = "sk-test/0123456789abcdefghij"
GOOD = respx.MockResponse(200, json=completion())


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


@pytest.fixture
def route(httpx2_mock):
    return httpx2_mock.post(URL)


def send(endpoint=None, call=None):
    """Every answer in this file must also come back the same from its recording."""
    endpoint, call = endpoint or endpoint_for(), call or call_of()
    answer = endpoint.send(call)
    assert endpoint.replay(call.request, json.loads(json.dumps(answer.exchange))) == answer
    endpoint.close()
    return answer


def is_chat(case):
    return "type" not in case["body"] and case["body"].get("object") != "response"


@pytest.mark.parametrize("case", [*filter(is_chat, cases("usage"))], ids=lambda case: case["id"])
def test_every_usage_shape_through_the_sdk(route, case):
    stream = case["body"].get("object") == "chat.completion.chunk"
    body = case["body"]
    route.respond(
        text=events(delta(content="Hi"), body) if stream else json.dumps(completion(**body))
    )
    answer = send(endpoint_for(stream=stream))
    assert (answer.status, answer.reply.text) == ("ok", "Hi")
    assert {name: getattr(answer.usage, name) for name in case["expect"]} == case["expect"]


@pytest.mark.parametrize("case", cases("errors"), ids=lambda case: case["id"])
def test_every_error_through_the_sdk(route, case):
    body = case["body"]
    if case["headers"].get("content-type") == "text/event-stream":
        text = events(delta(content="par"), body, done=False)
    else:
        text = body if isinstance(body, str) else json.dumps(body)
    headers = {"date": "Fri, 25 Dec 2026 12:00:00 GMT", **case["headers"]}
    route.side_effect = [respx.MockResponse(case["status"], headers=headers, text=text), GOOD]
    answer = send()
    expected = {"context_exhausted": ("exhausted", 1), "fatal": ("error", 1), "retry": ("ok", 2)}
    assert (answer.status, answer.attempts) == expected[case["expect"]]
    assert route.call_count == answer.attempts


@pytest.mark.parametrize("stream", [True, False])
def test_the_body_that_is_sent(route, stream):
    route.return_value = GOOD
    send(endpoint_for(stream=stream), call_of(say("user", "é \ud800")))
    streamed = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    messages = [{"role": "user", "content": "é \ud800"}]
    expected = {"model": "default", "max_tokens": 5, "messages": messages, **streamed}
    assert json.loads(route.calls.last.request.content) == expected


def test_no_attempt_is_begun_once_the_run_is_stopping(httpx2_mock):
    route = httpx2_mock.post(URL).respond(429, headers={"retry-after-ms": "1"})
    with pytest.raises(KeyboardInterrupt):
        endpoint_for().send(call_of(stopping=lambda: route.called))
    assert route.call_count == 1


def test_retries_back_off_and_end(route, pauses):
    route.respond(503, text="Busy")
    answer = send(endpoint_for(retries=9))
    assert (answer.status, answer.attempts, route.call_count) == ("error", 10, 10)
    assert answer.error.startswith("HTTP 503: Busy. Gave up after 10 attempts.")
    assert all(0.25 <= pause <= min(60, 2**index) for index, pause in enumerate(pauses))
    assert len(set(pauses)) == 9


def test_retry_after_is_honoured_unless_it_is_hours(route, pauses, logged):
    waits = [respx.MockResponse(429, headers={"retry-after": s}) for s in ("12", "7200")]
    route.side_effect = waits
    answer = send()
    assert len(pauses) == 1 and 12 <= pauses[0] <= 13.2
    assert "Trying again in 1" in logged()
    assert answer.status == "error" and "7,200 s" in answer.error


@pytest.mark.parametrize(
    ("failure", "billed"),
    [
        (respx.MockResponse(429), False),
        (respx.MockResponse(503), False),
        (httpx2.ConnectError("refused"), False),
        (respx.MockResponse(504), True),
        (httpx2.ReadTimeout("slow"), True),
        (respx.MockResponse(200, text=events(delta(content="a"), done=False)), True),
    ],
)
def test_an_attempt_that_may_be_billed_is_repeated_only_within_budget(route, failure, billed):
    route.side_effect = [failure, GOOD]
    answer = send(call=call_of(afford_again=lambda: False))
    assert (answer.status, route.call_count) == (("error", 1) if billed else ("ok", 2))


def test_a_server_that_is_down(route):
    route.side_effect = httpx2.ConnectError("Connection refused")
    error = send(endpoint_for(retries=0)).error
    assert "cannot reach http://models.test:80: Connection refused" in error


def test_a_local_server_that_was_never_started_is_not_waited_for(httpx2_mock, pauses):
    httpx2_mock.post("http://localhost/chat/completions").side_effect = httpx2.ConnectError("No")
    assert send(endpoint_for(Provider(base_url="http://localhost"), retries=6)).status == "error"
    assert pauses == [0.25] * 6


def test_a_web_page_is_not_retried(route):
    route.respond(200, html="<html>Welcome</html>")
    answer = send()
    assert answer.attempts == 1 and "--base-url" in answer.error


def test_a_reply_without_usage_is_unknown_not_zero(route):
    route.respond(text=events(delta(content="Hi"), delta("stop")))
    answer = send()
    assert (answer.status, answer.usage) == ("ok", Usage())


def test_an_overflow_inside_a_200_keeps_its_bill(route):
    route.respond(text=events(delta("model_context_window_exceeded"), {"usage": USAGE}))
    answer = send()
    assert (answer.status, answer.usage.prompt_tokens) == ("exhausted", 100)


@pytest.mark.parametrize("message", ["The model `default` does not exist.", "Bad model id"])
def test_a_refused_default_model_points_to_the_flag(route, message):
    route.respond(400, json={"error": {"message": message}})
    assert "--model" in send(endpoint_for(Provider(base_url=BASE_URL))).error


@pytest.mark.parametrize("key", [None, KEY])
def test_nothing_comes_from_the_environment(route, monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://ambient.test/v1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Extra: ambient\nAuthorization: ambient")
    route.return_value = GOOD
    send(endpoint_for(key=key))
    headers = route.calls.last.request.headers
    assert headers.get("authorization") == (key and f"Bearer {key}")
    assert not any("ambient" in value for value in headers.values())


def test_a_broken_proxy_setting_is_bad_input(monkeypatch):
    monkeypatch.setenv("all_proxy", "gopher://me:hush@proxy.test")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(InputError, match="ALL_PROXY") as raised:
        endpoint_for()
    assert "hush" not in str(raised.value)


def test_a_redirect_is_not_followed(route, httpx2_mock):
    route.respond(307, headers={"location": "http://elsewhere.test/"})
    answer = send(endpoint_for(key=KEY))
    assert httpx2_mock.calls.call_count == 1
    assert answer.status == "error" and "redirected to http://elsewhere.test/" in answer.error


def test_secrets_are_sent_but_never_kept(route):
    header, field = "Bearer header-secret", "body-secret"
    provider = Provider(
        base_url=BASE_URL, headers={"Helicone-Auth": header}, body={"up": {"api_key": field}}
    )
    echo = json.dumps({"error": f"{KEY} header-secret {field}"}).replace("/", "\\/")
    route.respond(401, text=echo, headers={"x-request-id": KEY, "set-cookie": "crumb"})
    call = call_of(provider=provider)
    answer = send(endpoint_for(provider, key=KEY), call)
    sent = route.calls.last.request
    assert sent.headers["helicone-auth"] == header
    assert json.loads(sent.content)["up"] == {"api_key": field}
    kept = repr([answer, call.request.params])
    assert not any(secret in kept for secret in ("0123456789", "-secret", "crumb"))


@pytest.mark.parametrize("key", ["1", "tokens", "100100"])
def test_a_placeholder_key_does_not_damage_the_reply(route, key):
    route.respond(json=completion(usage={"prompt_tokens": 1_100_100}))
    assert send(endpoint_for(key=key)).usage.prompt_tokens == 1_100_100


def test_a_query_in_the_address_stays_at_its_end(httpx2_mock):
    httpx2_mock.post(f"{URL}?api-version=1").return_value = GOOD
    assert send(endpoint_for(Provider(base_url=f"{BASE_URL}/?api-version=1"))).status == "ok"


@pytest.mark.parametrize("exchange", [None, {}, {"status": "fine"}])
def test_a_damaged_recording_is_bad_input(exchange):
    with pytest.raises(InputError, match="recorded response"):
        endpoint_for().replay(call_of(), exchange)


def at(url, **options):
    return endpoint_for(Provider(base_url=url), **options)


@pytest.mark.parametrize("stream", [True, False])
def test_keep_alives_do_not_outlast_the_timeout(stream):
    with serving(faults=Faults(1, ["stall"])) as url:
        answer = send(at(url, stream=stream, retries=0, timeout=0.15))
    assert "no full reply within 0.15 s" in answer.error


def streaming(status, *script):
    """A server that writes each text in turn, and waits for each number of seconds."""

    async def respond(request):
        response = web.StreamResponse(status=status)
        await response.prepare(request)
        for step in script:
            await (response.write(step.encode()) if isinstance(step, str) else asyncio.sleep(step))
        return response

    app = web.Application()
    app.router.add_post("/chat/completions", respond)
    return hosting(app)


def test_nor_does_an_error_that_trickles():
    with streaming(500, *[" ", 0.02] * 500) as url:
        assert "no full reply" in send(at(url, retries=0, timeout=0.1)).error


def test_the_first_token_is_timed_apart_and_done_ends_the_call():
    opening = events(delta(role="assistant"), done=False)
    thought = events(delta(reasoning_content="Hm"), done=False)
    rest = events(delta("stop", content="Hi"), {"usage": USAGE})
    with streaming(200, opening, 0.05, thought, 0.3, rest, 60) as url:
        answer = send(at(url, timeout=600))
    assert answer.status == "ok" and 50 <= answer.ttft_ms < answer.latency_ms


def test_a_paid_reply_is_kept_though_the_line_drops_before_done():
    whole = events(delta("stop", content="Hi"), {"usage": USAGE}, done=False)
    with streaming(200, whole, 60) as url:
        answer = send(at(url, timeout=0.3))
    assert (answer.status, answer.attempts, answer.usage.prompt_tokens) == ("ok", 1, 100)


def test_threads_share_an_endpoint_and_a_local_server_needs_no_proxy(monkeypatch):
    calls = [call_of(say("user", "word " * size)) for size in range(1, 17)]
    with streaming(502) as proxy, serving() as url, ThreadPoolExecutor(8) as pool:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        endpoint = at(url)
        answers = list(pool.map(endpoint.send, calls))
        endpoint.close()
    expected = [call.forecast.prompt_tokens for call in calls]
    assert [answer.usage.prompt_tokens for answer in answers] == expected


CLAUDE_USAGE = {"input_tokens": 9, "output_tokens": 1, "service_tier": "standard", "speed": "fast"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (json.dumps(completion()), (None, None)),
        (json.dumps(completion(service_tier="ultrafast")), ("ultrafast", None)),
        (events(delta("stop"), {"usage": USAGE, "service_tier": "default"}), ("default", None)),
        (json.dumps({"stop_reason": "end_turn", "usage": CLAUDE_USAGE}), ("standard", "fast")),
        (
            events(
                {"type": "message_start", "message": {"usage": CLAUDE_USAGE}},
                {"type": "message_delta", "usage": {"output_tokens": 5}},
                {"type": "message_stop"},
                done=False,
            ),
            ("standard", "fast"),
        ),
        (
            events(
                {"type": "response.created", "response": {"service_tier": "auto"}},
                {
                    "type": "response.completed",
                    "response": {"service_tier": "flex", "usage": USAGE},
                },
            ),
            ("flex", None),
        ),
    ],
)
def test_the_usage_names_the_tier_that_answered(route, text, expected):
    route.respond(text=text)
    usage = send().usage
    assert (usage.service_tier, usage.speed) == expected


def test_each_call_has_its_own_body_and_length_and_returns_the_servers_cookie(route):
    route.respond(200, json=completion(), headers={"Set-Cookie": "replica=7"})
    client = HttpClient(BASE_URL, "/chat/completions", {"x-team": "a"}, timeout=5)
    for body in (b"{}", b'{"longer": 1}'):
        client.post(body)
    client.close()
    first, second = (call.request for call in route.calls)
    assert (first.content, first.headers["Content-Length"]) == (b"{}", "2")
    assert (second.content, second.headers["Content-Length"]) == (b'{"longer": 1}', "13")
    assert (second.headers["x-team"], second.headers["Cookie"]) == ("a", "replica=7")
