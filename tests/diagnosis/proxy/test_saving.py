"""An answer is on disk by the time that the client has it, unless the disk is stuck."""

import asyncio
import json
import threading
import time
import zlib
from pathlib import Path

import pytest
from aiohttp import web

from outlast.diagnosis.explain.explain import TraceAnalyser
from outlast.diagnosis.proxy import recorder
from outlast.logs.requests.read import read_exchanges
from outlast.logs.requests.recording import RecordingWriter
from support.mocking import USAGE, completion, delta, events
from support.proxying import post, proxied

CHAT = events(delta("stop", content="Hi"), {"usage": USAGE})


def saved():
    lines = Path("out/responses.jsonl").read_text().splitlines()
    return [json.loads(line)["response"] for line in lines]


async def whole(request):
    return web.json_response(completion())


@pytest.fixture
def slow_disk(monkeypatch):
    write = RecordingWriter.response
    monkeypatch.setattr(RecordingWriter, "response", lambda *a: (time.sleep(0.03), write(*a)))


@pytest.mark.usefixtures("slow_disk")
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        CHAT,
        events({"type": "message_stop"}, done=False),
        events({"type": "response.completed", "response": {"usage": USAGE}}, done=False),
    ],
)
def test_a_stream_is_saved_before_its_last_event_though_it_stays_open(text, compressed):
    packer = zlib.compressobj(wbits=31)
    pieces = [text[:-6].encode(), text[-6:].encode()]
    if compressed:
        pieces = [packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH) for piece in pieces]

    async def lingering(request):
        response = web.StreamResponse(headers={"Content-Encoding": "gzip"} if compressed else {})
        await response.prepare(request)
        for piece, pause in zip(pieces, (0.01, 20), strict=True):
            await response.write(piece)
            await asyncio.sleep(pause)

    with proxied(lingering) as connection:
        post(connection).read(sum(map(len, pieces)))
        assert saved() == [text]
    assert saved() == [text]


@pytest.mark.usefixtures("slow_disk")
def test_each_whole_answer_is_saved_and_none_waits_for_the_analysis(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(TraceAnalyser, "add", lambda *_: released.wait(10) and None)
    with proxied(whole) as connection:
        counts = [post(connection).read() and len(saved()) for _ in range(3)]
        released.set()
    assert counts == [1, 2, 3]


def test_what_follows_the_last_event_is_kept():
    async def billing(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(CHAT.encode())
        await asyncio.sleep(0.05)
        await response.write(b': cost {"request_cost_usd": 0.25}\n\n')
        return response

    with proxied(billing) as connection:
        post(connection).read()
    assert [each.response.usage.billed_cost for each in read_exchanges(Path("out"))] == [0.25]


def test_a_stuck_disk_holds_up_no_answer_and_loses_none(monkeypatch, logged):
    released, write = threading.Event(), RecordingWriter.response
    monkeypatch.setattr(recorder, "_LONGEST_WAIT", 0.05)
    monkeypatch.setattr(RecordingWriter, "response", lambda *a: (released.wait(20), write(*a)))
    with proxied(whole) as connection:
        assert all(b"Hi" in post(connection).read() for _ in range(3))
        assert saved() == []
        released.set()
    assert len(saved()) == 3 and logged().count("the disk is slow") == 1
