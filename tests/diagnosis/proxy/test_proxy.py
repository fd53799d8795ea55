import asyncio
import errno
import gzip
import http.client
import io
import json
import re
import socket
import stat
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web

from outlast.diagnosis.explain.explain import TraceAnalyser, explain
from outlast.diagnosis.proxy_instructions import agent_launch_commands
from outlast.logs.requests import recording
from outlast.logs.requests.read import read_exchanges
from support.proxying import FIRST, ROUTE, post, proxied
from support.serving import hosting, serving
from support.traces import REMINDER, chat, said, system, user

KEY = "sk-test-4f9a8b7c6d5e"
SECOND = chat(system(), user("Why is it short?"), said("It rounds."), user("Fix it." + REMINDER))
OUT = Path("out")


async def ok(request):
    return web.json_response({"choices": [{"message": {"content": "Yes."}}]})


async def opened_stream(request):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(b"data: one\n\n")
    return response


def test_the_first_chunk_arrives_before_the_upstream_has_finished():
    received = threading.Event()

    async def slow(request):
        response = await opened_stream(request)
        in_time = await asyncio.to_thread(received.wait, 5)
        await response.write(b"data: two\n\n" if in_time else b"data: gave up\n\n")
        return response

    with proxied(slow) as connection:
        response = post(connection)
        assert response.readline() == b"data: one\n"
        received.set()
        assert response.read() == b"\ndata: two\n\n"


def test_status_headers_and_bytes_pass_unchanged():
    seen = {}
    sent = gzip.compress(json.dumps(FIRST, indent=1).encode())
    usage = {"prompt_tokens": 7, "prompt_tokens_details": {"cached_tokens": 0}}
    answer = gzip.compress(json.dumps({"usage": usage}).encode())

    async def teapot(request):
        seen.update(path=request.raw_path, body=await request.read(), headers=dict(request.headers))
        headers = [("Content-Encoding", "gzip"), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]
        return web.Response(status=418, body=answer, headers=headers)

    with proxied(teapot) as connection:
        response = post(connection, sent, "/v1/a%2Fb?q=%20+x", Content_Encoding="gzip", X_Own="1")
        assert (response.status, response.read()) == (418, answer)
        assert response.headers.get_all("Set-Cookie") == ["a=1", "b=2"]
    assert (seen["path"], seen["body"]) == ("/api/v2/a%2Fb?v=1&q=%20+x", sent)
    names = {"Host", "Accept-Encoding", "Content-Length", "Content-Encoding", "X-Own"}
    assert set(seen["headers"]) == names
    assert explain("out").sizes == [7]


def test_every_path_is_forwarded_and_only_model_calls_are_recorded():
    async def echo(request):
        return web.Response(status=302, text=request.path, headers={"Location": "/api/v2/else"})

    with proxied(echo) as connection:
        for path, reached in (("/v1/models", "/models"), ("/health", "/health"), ("/v10", "/v10")):
            connection.request("GET", path)
            assert connection.getresponse().read().decode() == f"/api/v2{reached}"
        for body, path in ((FIRST, "/v1/messages/count_tokens"), (b"\xff", ROUTE), (FIRST, ROUTE)):
            response = post(connection, body, path)
            assert (response.status, bool(response.read())) == (302, True)
    assert explain("out").requests == 1


def test_breaks_are_reported_and_the_recording_explains_itself():
    breaks = []
    with serving() as upstream, proxied(upstream, breaks) as connection:
        streamed = {"stream": True, "stream_options": {"include_usage": True}}
        for body in (FIRST, SECOND | streamed):
            assert post(connection, body).read()
    found = explain("out")
    for listed in (breaks, found.breaks):
        assert [(b.request, b.cause, b.message) for b in listed] == [(1, "reminder-removed", 1)]
    assert found.calls_with_usage == 2


def test_no_credential_is_stored_and_only_the_owner_can_read():
    async def refuse(request):
        return web.Response(
            status=401, text=f"Bad key {KEY}1 {KEY}2 {KEY}3", headers={"Set-Cookie": KEY}
        )

    server = {"type": "mcp", "server_label": "x", "headers": {"Authorization": f"Bearer {KEY}4"}}
    body = {**FIRST, "api_key": f"{KEY}5", "tools": [*FIRST["tools"], server]}
    with proxied(refuse) as connection:
        headers = {"Authorization": f"Bearer {KEY}1", "X_Api_Key": f"{KEY}2", "X_Other": KEY}
        assert KEY in post(connection, body, f"{ROUTE}?key={KEY}3", **headers).read().decode()
    files = list(Path("out").iterdir())
    assert [path.name for path in files if KEY in path.read_text()] == []
    assert "Why is it short?" in Path("out/requests.jsonl").read_text()
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert stat.S_IMODE(Path("out").stat().st_mode) == 0o700


def test_no_credential_in_a_url_is_stored():
    async def refuse(request):
        text = f'{{"error": "No {KEY}1 at https:\\/\\/me:{KEY}7@a.test?a=1\\u0026token={KEY}8"}}'
        return web.Response(status=400, text=text)

    def linking(signature):
        link = f"https://files.test/a.png?size=2&X-Amz-Signature={signature}"
        return user(f"See {link} and postgres://app:p@{KEY}6@db.test/x, or write to me@a.test.")

    tools = [{"type": "mcp", "server_url": f"https://mcp.test/sse?v=2&api_key={KEY}1"}]
    urls = [f"https://me:{KEY}2@mcp.test", f"https://mcp.test/s/{KEY}-3333/mcp?k={KEY}4"]
    more = {"tools": tools, "mcp_servers": [{"url": url} for url in urls]}
    breaks = []
    with proxied(refuse, breaks) as connection:
        post(connection, chat(system(), linking(f"{KEY}5"), **more)).read()
        post(
            connection, chat(system(), linking(f"{KEY}9"), said("So."), user("Ah."), **more)
        ).read()
    stored = "".join(path.read_text() for path in Path("out").iterdir())
    assert KEY not in stored + str(breaks)
    for kept in ("mcp.test/sse?v=2&api_key=", "a.png?size=2&", "@db.test/x", "to me@a.test"):
        assert kept in stored
    assert [found.message for found in explain("out").breaks] == [1]


@pytest.mark.parametrize("room", [0, 40])
@pytest.mark.parametrize("full", ["requests.jsonl", "responses.jsonl"])
def test_a_moment_of_full_disk_loses_one_exchange(monkeypatch, logged, full, room):
    class Disk(io.FileIO):
        lines = 0

        def write(self, data):
            self.lines += 1
            if (
                Path(self.name).name != full
                or self.lines not in (2, 3)
                or (self.lines, room) == (3, 0)
            ):
                return super().write(data)
            if self.lines == 2 and room:
                return super().write(data[:room])
            raise OSError(errno.ENOSPC, "No space left on device")

    async def counting(request):
        size = 1000 * len((await request.json())["messages"])
        return web.json_response({"usage": {"prompt_tokens": size}})

    monkeypatch.setattr(recording, "io", SimpleNamespace(FileIO=Disk))
    with proxied(counting) as connection:
        for turns in range(4):
            post(connection, chat(user("Go."), *[said("So."), user("Ah.")] * turns)).read()
    assert logged().count("No space left") == 1
    read = [(len(e.request.messages), e.response.usage.prompt_tokens) for e in read_exchanges(OUT)]
    kept = [(3, None)] if full == "responses.jsonl" else []
    assert read == [(1, 1000), *kept, (5, 5000), (7, 7000)]


def test_a_torn_line_costs_an_old_recording_that_line_alone(logged):
    with proxied(ok) as connection:
        for body in (FIRST, FIRST, SECOND):
            post(connection, body).read()
    lines = (OUT / "requests.jsonl").read_text().splitlines(keepends=True)
    (OUT / "requests.jsonl").write_text(lines[0] + lines[1][:50] + lines[1] + lines[2])
    assert [bool(exchange.response.reply) for exchange in read_exchanges(OUT)] == [True, True]
    assert re.search(r"requests.jsonl:2:.* is left out", logged())


def test_model_traffic_that_is_not_saved_is_warned_of_once(logged):
    with proxied(ok) as connection:
        for path in ("/v1/embeddings", "/v1/files", "/v1beta/models/g:countTokens"):
            post(connection, {"model": "m", "input": [1]}, path).read()
        for _ in range(2):
            post(connection, {"model": "m", "prompt": "Once"}, "/v1/completions").read()
    [warning] = logged().splitlines()
    assert warning.startswith("warning: /v1/completions is passed on, but not recorded")


@pytest.mark.parametrize(
    ("variable", "given", "added", "reached"),
    [
        ("ANTHROPIC_BASE_URL", "", "/v1/messages", "/v1/messages"),
        ("ANTHROPIC_BASE_URL", "/v1", "/v1/messages", "/v1/messages"),
        ("ANTHROPIC_BASE_URL", "/anthropic", "/v1/messages", "/anthropic/v1/messages"),
        ("base_url", "/v1", "/responses", "/v1/responses"),
        ("baseURL", "/v1", "/chat/completions", "/v1/chat/completions"),
        ("GOOGLE_GEMINI_BASE_URL", "", "/v1beta/models", "/v1beta/models"),
        ("GOOGLE_GEMINI_BASE_URL", "/v1beta", "/v1beta/models", "/v1beta/models"),
    ],
)
def test_the_line_for_each_agent_leads_to_the_upstreams_route(variable, given, added, reached):
    async def echo(request):
        return web.Response(text=request.path)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", echo)
    with hosting(app) as address, proxied(address + given) as connection:
        lines = agent_launch_commands("http://proxy/v1", address + given)
        path = re.search(rf'{variable}\W+http://proxy([^" ]*)', lines)[1]
        assert post(connection, {}, path + added).read().decode() == reached


def test_an_upstream_that_hangs_up_is_passed_on_as_that():
    async def cut(request):
        if "whole" in request.query:
            return await ok(request)
        response = await opened_stream(request)
        request.transport.close()
        return response

    with proxied(cut) as connection:
        with pytest.raises(http.client.IncompleteRead):
            post(connection).read()
        connection.close()
        assert post(connection, path=f"{ROUTE}?whole").status == 200
    assert explain("out").requests == 2


def test_a_client_that_hangs_up_frees_the_upstream():
    freed = threading.Event()

    async def endless(request):
        if "whole" in request.query:
            return await ok(request)
        try:
            await opened_stream(request)
            await asyncio.sleep(20)
        finally:
            freed.set()

    with proxied(endless) as connection:
        with closing(post(connection)) as response:
            response.readline()
        connection.close()
        assert freed.wait(5)
        assert post(connection, path=f"{ROUTE}?whole").status == 200


def test_an_upstream_that_is_down_gives_502():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with proxied(f"http://127.0.0.1:{unused.getsockname()[1]}/v1") as connection:
            response = post(connection)
            assert (response.status, b"no answer from" in response.read()) == (502, True)


def test_a_fault_in_the_analysis_harms_neither_request_nor_recording(monkeypatch, logged):
    with monkeypatch.context() as patch:
        patch.setattr(TraceAnalyser, "add", lambda *_: 1 / 0)
        with proxied(ok) as connection:
            for body in (FIRST, {"messages": [7]}, SECOND):
                assert b"Yes." in post(connection, body).read()
    assert "the analysis failed" in logged()
    assert len(explain("out").breaks) == 1


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--upstream localhost:9/v1", "not an HTTP address"),
        (f"--upstream http://me:{KEY}@localhost:9/v1", "holds a credential"),
        ("--upstream http://localhost:9/v1 --port 9", "own address"),
        ("--upstream http://localhost:9/v1 --out .", "not empty"),
    ],
)
def test_a_bad_start_is_refused(cli, write, flags, complaint):
    write("notes.txt", "mine")
    printed = cli("record", *flags.split())
    assert (printed.code, complaint in printed.err, KEY in printed.err) == (2, True, False)
