from importlib.metadata import version

import pytest

from outlast.errors import InputError
from outlast.llm.providers.load import load_provider
from outlast.llm.providers.prices import Prices

LOCAL = "http://127.0.0.1:9/v1"
PROFILE = """
    base_url: https://api.acme.test/v1
    api_key_env: ACME_KEY
    model: acme-large
    context_limit: 32k
    prices: {input: 1, output: 2}
    headers: {X-Team: blue, X-Api-Key: hush}
    body: {top_k: 3, api_key: hush}
"""


@pytest.fixture
def acme(write):
    return write("acme.yaml", PROFILE)


def rates(provider):
    prices = provider.prices
    return prices and (prices.input, prices.cached, prices.cache_write, prices.output)


@pytest.mark.parametrize("text", ["", "name: ''\ncache:\nprices:\nheaders:"])
def test_an_empty_profile_has_generics_cache_but_not_its_prices(write, text):
    provider = load_provider(write("mine.yaml", text))
    assert (provider.name, provider.prices, provider.cache) == ("mine", None, load_provider().cache)


@pytest.mark.parametrize(
    ("text", "warned"), [("", True), ("# soon\n\n", True), ("{}", True), ("model: m", False)]
)
def test_an_empty_profile_gets_a_warning(write, logged, text, warned):
    load_provider(write("mine.yaml", text))
    assert ("mine.yaml: this profile is empty" in logged()) == warned


def test_no_bundled_profile_is_called_empty(logged):
    load_provider()
    assert logged() == ""


def test_a_real_endpoint_never_has_generics_prices():
    assert rates(load_provider()) == (0.14, 0.028, 0.14, 0.28)
    for name in (None, "generic"):
        provider = load_provider(name, base_url=LOCAL)
        assert (provider.prices, provider.price_source) == (None, None)


@pytest.mark.parametrize(
    ("price", "expected"),
    [
        ("3,0.3,15", (3, 0.3, 3, 15)),
        ("$3, $0.3, $15, $3.75", (3, 0.3, 3.75, 15)),
        ("output=15, input=3", (3, 3, 3, 15)),
        ("input=3,cached=0.3,output=15,cache_write=6", (3, 0.3, 6, 15)),
        ("0,0,0", (0, 0, 0, 0)),
    ],
)
def test_the_price_flag_beats_the_profile(acme, price, expected):
    provider = load_provider(acme, price=price)
    assert (rates(provider), provider.price_source) == (expected, "--price")


@pytest.mark.parametrize(
    "price",
    ["", "1,2", "0,14,0,028,0,28", "3,15,0.3", "-1,0,1", "1,nan,1", "input=1", "in=1,output=2",
     "input=1,input=2,output=3", "1,cached=0,output=1"],
)  # fmt: skip
def test_bad_prices(price):
    with pytest.raises(InputError, match=r"^--price: "):
        load_provider(price=price)


def test_public_prices_have_write_premiums_and_tiers():
    tier = {"above": 272_000, "input": 0.2, "cached": 0.02, "cache_write": 0.25, "output": 0.75}
    expected = Prices(input=0.1, cached=0.01, cache_write=0.125, output=0.5, tiers=[tier])
    provider = load_provider("openai", priced_at="2026-12-25T12:00:00Z")
    assert provider.prices == expected
    library = f"genai-prices {version('genai-prices')}"
    assert provider.price_source == f"{library}: openai/gpt-6-luna on 2026-12-25"


@pytest.mark.parametrize(
    ("name", "when", "live", "rate"),
    [
        ("deepseek", "2026-12-23T02:00:00+00:00", True, 0.30),
        ("deepseek", "2026-12-23T10:00:00+08:00", True, 0.30),
        ("deepseek", "2026-12-23T12:00:00", True, 0.15),
        ("deepseek", "2026-12-26T02:00:00+00:00", True, 0.15),  # a Saturday
        ("deepseek", "2026-12-23T02:00:00+00:00", False, 0.15),
        ("gemini", "2026-12-31T12:00:00+00:00", False, 0.75),
        ("gemini", "2027-01-01T12:00:00+00:00", False, 1.5),
    ],
)
def test_public_prices_are_those_of_the_given_time(name, when, live, rate):
    assert load_provider(name, live=live, priced_at=when).prices.input == rate


@pytest.mark.parametrize(
    ("name", "model", "rate"),
    [
        (None, "claude-sonnet-5-5", 2),
        (None, "deepseek-r1:7b", None),
        (None, "my-model", None),
        (None, "sonar-pro", None),  # it has a fee per request
        ("vllm", "deepseek-v4-pro", None),
        ("deepseek", "deepseek-chat", None),
    ],
)
def test_a_public_price_is_used_only_where_it_applies(name, model, rate):
    prices = load_provider(name, base_url=LOCAL, model=model).prices
    assert (prices and prices.input) == rate


def test_the_one_hour_cache_costs_double_to_write(logged):
    for name, write in (("anthropic", 6.25), ("anthropic-1h", 10)):
        assert rates(load_provider(name, model="claude-opus-4-8")) == (5, 0.5, write, 25)
    assert not logged()


def test_another_model_keeps_neither_price_nor_window(acme, logged):
    assert load_provider(acme, model="acme-large") == load_provider(acme)
    assert not logged()
    provider = load_provider(acme, model="acme-small")
    assert (provider.prices, provider.context_limit) == (None, None)
    assert "window is not known" in logged()
    provider = load_provider("openai", model="gpt-6.2-sol")
    assert (provider.prices.input, provider.context_limit) == (2, 922_000)


@pytest.mark.parametrize(
    "address", [LOCAL, "http://api.acme.test/v1", "https://api.acme.test:8443/v1"]
)
def test_credentials_do_not_follow_to_another_address(acme, address):
    moved = load_provider(acme, base_url=address)
    assert (moved.api_key_env, moved.headers, moved.body) == (None, {}, {"top_k": 3})
    rekeyed = load_provider(acme, base_url=address, api_key_env="OTHER")
    assert (rekeyed.api_key_env, rekeyed.headers) == ("OTHER", {"X-Team": "blue"})


def test_they_stay_for_another_path_on_the_same_host(acme):
    provider = load_provider(acme, base_url=" https://API.acme.test:443/beta/chat/completions/ ")
    assert (provider.api_key_env, provider.base_url) == (
        "ACME_KEY",
        "https://API.acme.test:443/beta",
    )


@pytest.mark.parametrize(
    "flags",
    [
        {"base_url": "https://me:hush@host.test/v1"},
        {"base_url": "https://host.test/v1?key=hush"},
        {"base_url": "localhost:8080/hush"},
        {"base_url": "http://host.test:hush/"},
        {"base_url": "http://[hush"},
        {"base_url": ""},
        {"api_key_env": "sk-hush"},
        {"api_key_env": "gsk_hush0123456789abcdefghijkl"},
    ],
)
def test_bad_flags_are_named_but_not_quoted(flags):
    with pytest.raises(InputError, match=r"^--(base-url|api-key-env): ") as raised:
        load_provider(**flags)
    assert "hush" not in str(raised.value)


def test_going_live_needs_an_address():
    with pytest.raises(InputError, match="--base-url"):
        load_provider(live=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: m\nformat: 2\nnew_key: 1", r":2: format: .*format 2.*upgrade"),
        ("format: one", r":1: format: .*Write 1"),
        ("cache: {blok: 3}", "Did you mean 'block'"),
        ("api_key: hush", "Did you mean 'api_key_env'"),
        ("api_key_env: sk-hush", "not the key itself"),
        ("base_url: https://a:hush@b.test", "holds a credential"),
        ("headers: {X-Key: hushé}", "ASCII"),
        ("headers: {X Key: hush}", "header's name"),
        ("headers: {Content-Length: 3}", "set for each request"),
        ("headers: {X-Key: '${KEY}'}", "not expanded"),
        ("cahce:", "Did you mean 'cache'"),
        ("body: {max_tokens: 5}", "`max_tokens` cannot be set"),
        ("- a", "key: value"),
        ("model: m\nprice_provider: opnai", "Did you mean 'openai'"),
    ],
)
def test_bad_profiles(write, text, message):
    with pytest.raises(InputError, match=f"bad.*{message}") as raised:
        load_provider(write("bad.yaml", text))
    assert "hush" not in str(raised.value)


def test_format_one_is_accepted(write):
    assert load_provider(write("p.yaml", "format: 1\nmodel: 1.10")).model == "1.10"


def test_a_tokenizer_is_found_beside_its_profile(write):
    tokenizer = write("profiles/tokenizer.json", "{}")
    for named, found in (("tokenizer.json", str(tokenizer)), ("org/model", "org/model")):
        profile = write("profiles/p.yaml", f"tokens: {{huggingface: {named}}}")
        assert load_provider(profile).tokens.huggingface == found


def test_names():
    assert {load_provider(name).name for name in ("llama.cpp", "llamacpp")} == {"llama-cpp"}
    with pytest.raises(InputError, match="Did you mean 'deepseek'"):
        load_provider("depseek")
    with pytest.raises(InputError, match="no such file"):
        load_provider("missing.yaml")
