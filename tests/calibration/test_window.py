import pytest
from aiohttp import web

from outlast.calibration.window import ListedModel, listed_model
from outlast.llm.protocols.overflow import named_limit
from support.serving import hosting


@pytest.mark.parametrize(
    ("words", "window"),
    [
        ("maximum context length is 128000 tokens. However, you sent 130111 tokens", 128_000),
        ("maximum context length is 1,048,576 tokens", 1_048_576),
        ("prompt is too long: 204321 tokens > 200000 maximum", 200_000),
        ("exceed context limit: 190000 + 16000 > 200000, decrease input length", 200_000),
        ("exceeds the maximum number of tokens allowed (1048576).", 1_048_576),
        ("exceeded model token limit: 262144 (requested: 265000)", 262_144),
        ("maximum prompt length is 500000 but the request contains 503000 tokens", 500_000),
        ("maximum context length of 65536 tokens. You requested a total of 66000", 65_536),
        ("request (8500 tokens) exceeds the available context size (8192 tokens)", 8_192),
        ("greater than the context length (n_keep: 4500 >= n_ctx: 4096).", 4_096),
        ("keep the first 9000 tokens. It has a context length of only 8192 tokens", 8_192),
        ("prompt too long; exceeded max context length by 777 tokens", None),
        ("Your input exceeds the context window of this model.", None),
    ],
)
def test_the_window_is_read_from_an_overflow_error(words, window):
    assert named_limit(words) == window


TWO = [{"id": "a", "context_length": 1000}, {"id": "b", "meta": {"n_ctx": 2000}}]


@pytest.mark.parametrize(
    ("body", "model", "expected"),
    [
        ({"data": TWO}, "b", ListedModel("b", 2000)),
        ({"data": TWO}, None, ListedModel()),
        ({"data": TWO[:1]}, None, ListedModel("a", 1000)),
        ({"data": [{"id": "a", "max_model_len": None}]}, "a", ListedModel("a")),
        ({"data": "none"}, "a", ListedModel()),
        ([], "a", ListedModel()),
    ],
)
def test_the_window_is_read_from_the_list_of_models(body, model, expected):
    async def models(request):
        return web.json_response(body)

    app = web.Application()
    app.add_routes([web.get("/v1/models", models)])
    with hosting(app) as address:
        assert listed_model(f"{address}/v1", model, {}) == expected
