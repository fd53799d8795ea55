"""Foreign names appear here only as header values, sent to this test's own loopback server."""

from pathlib import Path

import httpx2
import pytest
from aiohttp import web

import outlast
from outlast.llm.server.faults import Faults
from outlast.pytest_plugin import scripted_endpoint
from support.proxying import FIRST, ROUTE, post, proxied
from support.serving import serving

FOREIGN = [
    {"Origin": "https://pages.example"},
    {"Origin": "null"},
    {"Origin": ""},
    {"Origin": "http://localhost.pages.example"},
    {"Origin": "http://127.0.0.1.pages.example:8000"},
    {"Host": "pages.example:8000"},
    {"Host": "pages.example@localhost"},
    {"Host": "pages.example", "Origin": "http://pages.example"},
    {"Sec-Fetch-Site": "cross-site"},
]
LOCAL = [
    {},
    *({"Host": name} for name in ("localhost", "LOCALHOST:80", "127.0.0.1:9", "[::1]:8000")),
    *({"Origin": f"http://{name}:3000"} for name in ("localhost", "127.0.0.1", "[::1]")),
]


@pytest.fixture(scope="module")
def http():
    with httpx2.Client(trust_env=False) as client:
        yield client


def statuses(http, url, headers):
    chat = f"{url}/chat/completions"
    return [http.post(chat, json=FIRST, headers=each).status_code for each in headers]


def test_the_simulator_answers_only_local_requests(http):
    with scripted_endpoint() as endpoint:
        url = endpoint.base_url
        assert statuses(http, url, FOREIGN) == [403] * len(FOREIGN)
        for method, path in (("GET", "/models"), ("OPTIONS", "/messages"), ("PUT", "/nowhere")):
            assert http.request(method, url + path, headers=FOREIGN[0]).status_code == 403
        assert endpoint.requests == []
        assert statuses(http, url, LOCAL) == [200] * len(LOCAL)


def test_on_every_interface_any_host_is_taken_but_no_foreign_origin(http):
    with outlast.serve(host="0.0.0.0") as url:
        headers = [{"Host": "box.example"}, {"Host": "box.example", "Origin": "http://box.example"}]
        assert statuses(http, url.replace("0.0.0.0", "127.0.0.1"), headers) == [200, 403]


def test_the_proxy_neither_forwards_nor_records_a_foreign_request():
    forwarded = []

    async def upstream(request):
        forwarded.append(request.method)
        return web.json_response({})

    with proxied(upstream) as connection:
        for headers, status in [*((each, 403) for each in FOREIGN), ({}, 200)]:
            response = post(connection, **headers)
            assert (response.status, bool(response.read())) == (status, True)
        connection.request("GET", ROUTE, headers=FOREIGN[0])
        assert connection.getresponse().status == 403
    assert forwarded == ["POST"]
    assert Path("out/requests.jsonl").read_text().count("\n") == 1


def test_every_response_of_the_simulator_names_it(http):
    with serving() as url, serving(faults=Faults(1, ["429"])) as failing:
        responses = [
            http.get(f"{url}/models"),
            http.post(f"{url}/chat/completions", json=FIRST | {"stream": True}),
            http.post(f"{url}/messages", content=b"{"),
            http.get(f"{url}/models", headers=FOREIGN[0]),
            http.get(f"{url}/nowhere"),
            http.post(f"{failing}/chat/completions", json=FIRST),
        ]
    assert [each.status_code for each in responses] == [200, 200, 400, 403, 404, 429]
    assert {each.headers["Server"] for each in responses} == {"outlast-simulator"}
