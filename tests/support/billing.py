"""A mocked endpoint whose replies and bills a test can work out by hand."""

import json
from pathlib import Path

import respx

from support.mocking import BASE_URL, URL, completion


def endpoint(httpx2_mock, reply=lambda number: {}, **usage):
    """Mock the endpoint, and give the list of requests that it hears.

    It counts a token for four bytes, unless `usage` says otherwise. `reply` adds to each body.
    """
    heard = []

    def respond(request):
        heard.append(request)
        counts = {
            "prompt_tokens": len(request.content) // 4,
            "prompt_tokens_details": {"cached_tokens": 0},
            "completion_tokens": 1,
        }
        return respx.MockResponse(200, json=completion(usage=counts | usage, **reply(len(heard))))

    httpx2_mock.post(URL).mock(side_effect=respond)
    return heard


def chat(turns, tokens=10):
    return f"system: Hello.\nturns: [{{repeat: {turns}, user: {{tokens: {tokens}}}, reply: ok}}]\n"


def ledger(folder="out"):
    return [json.loads(line) for line in Path(folder, "usage.jsonl").read_text().splitlines()]


LIVE = ("--base-url", BASE_URL, "--no-stream")
