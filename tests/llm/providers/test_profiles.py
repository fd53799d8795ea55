"""The bundled profiles, through mocks alone."""

import json
from pathlib import Path

import pytest

from outlast import bundled
from outlast.llm.providers.address import is_loopback
from outlast.llm.providers.load import load_provider
from outlast.llm.providers.profile import CacheRule
from support.mocking import completion

NAMES = sorted(set(bundled.providers()) - {"generic"})
LOCAL = ["llama-cpp", "ollama", "sglang", "vllm"]
REPLAY = ["deepseek-chat", "deepseek-v4-flash", "openai-blocks"]
SCENARIO = """
    system: Be brief.
    files: {a.py: {tokens: 4500}}
    turns:
      - {user: Read it., steps: [read: a.py], reply: Done.}
      - {user: And now?, reply: Nothing.}
"""


@pytest.fixture
def scenario(write):
    return write("two.yaml", SCENARIO)


@pytest.mark.parametrize("name", NAMES)
def test_each_says_where_its_rule_comes_from_and_is_in_the_manual(name):
    cache = load_provider(name).cache
    assert "2026" in cache.source
    assert set(cache.assumed) <= set(CacheRule.model_fields)
    manual = Path(__file__).parents[3] / "docs" / "providers.md"
    assert f"`{name}`" in manual.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", NAMES)
def test_each_can_be_simulated(cli, scenario, name):
    [trial] = cli("run", scenario, "--arm", "prefix", "--provider", name, "--format", "json").json[
        "trials"
    ]
    assert trial["status"] == "completed"
    assert 4096 <= trial["cached_tokens"] < 5000  # only the third call can find the file
    hosted = name not in LOCAL
    assert bool(trial["cost"]) == bool(load_provider(name).context_limit) == hosted


@pytest.fixture
def sent(cli, scenario, httpx2_mock, monkeypatch):
    """The last request of a run with this profile, at a stand-in address."""

    def run(name):
        monkeypatch.setenv("TEST_KEY", "test-key")
        route = httpx2_mock.post("http://models.test/chat/completions")
        route.respond(json=completion(usage=None))
        flags = ["--base-url", "http://models.test", "--api-key-env", "TEST_KEY"]
        assert cli("run", scenario, "--arm", "prefix", "--provider", name, *flags).code == 0
        request = route.calls.last.request
        return json.loads(request.content), request.headers

    return run


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("openai", {"max_completion_tokens", "prompt_cache_key", "reasoning_effort"}),
        ("openrouter", {"max_tokens", "session_id", "provider", "plugins"}),
        ("claude-openrouter", {"max_tokens", "session_id", "provider", "plugins"}),
        ("deepseek", {"max_tokens", "user_id"}),
        ("vllm", {"max_tokens", "cache_salt"}),
        *((name, {"max_completion_tokens"}) for name in ("moonshot", "groq")),
        *(
            (name, {"max_tokens"})
            for name in ("gemini", "zai", "xai", "sglang", "llama-cpp", "ollama")
        ),
    ],
)
def test_what_each_sends(sent, name, fields):
    body, headers = sent(name)
    assert set(body) - {"model", "messages", "tools", "stream", "stream_options"} == fields
    assert headers["authorization"] == "Bearer test-key"
    assert ("x-grok-conv-id" in headers) == (name == "xai")
    system, _, asking, *_, newest = body["messages"]
    assert ("reasoning_content" in asking) == (name in ("deepseek", "moonshot"))
    assert ("extra_content" in asking["tool_calls"][0]) == (name == "gemini")
    for message in (system, newest):
        assert ("cache_control" in json.dumps(message)) == (name == "claude-openrouter")
    if "openrouter" in name:
        assert body["provider"]["allow_fallbacks"] is False
        assert body["plugins"] == [{"id": "context-compression", "enabled": False}]


@pytest.mark.parametrize("name", NAMES)
def test_addresses_and_keys(name):
    provider = load_provider(name)
    if name in REPLAY:
        assert provider.base_url is None
    elif name in LOCAL:
        assert is_loopback(provider.base_url) and provider.api_key_env is None
    else:
        assert provider.base_url.startswith("https://") and provider.api_key_env
