"""With no cap given, live calls stop at $5, or at 2 million tokens where the price is unknown."""

import json
import re
from pathlib import Path

import pytest

from outlast.llm.endpoints.default_cap import is_simulator
from support.billing import LIVE, chat, endpoint, ledger
from support.mocking import BASE_URL
from support.serving import serving

KEY = ("--api-key-env", "ACME_KEY")
DEAR = ("--price", "1000,1000,0")


@pytest.fixture
def run(cli, write, monkeypatch):
    monkeypatch.setenv("ACME_KEY", "sk-0123456789")

    def start(scenario, *flags):
        return cli("run", write("chat.yaml", scenario), "--arm", "prefix", "--out", "out", *flags)

    return start


def suggested(printed):
    return re.search(r"add (--\S+) (\S+)$", printed.err.strip()).groups()


def tamper(change):
    manifest = json.loads(Path("out/run.json").read_text())
    change(manifest)
    Path("out/run.json").write_text(json.dumps(manifest))


def test_a_forecast_above_the_default_sends_nothing_and_gives_a_cap_that_does(run, httpx2_mock):
    heard, asked = endpoint(httpx2_mock), httpx2_mock.get(f"{BASE_URL}/models").respond(404)
    printed = run(chat(4, 1000), *LIVE, *KEY, *DEAR)  # 1,000 + ... + 4,000 tokens: about $10
    assert (printed.code, heard, Path("out").exists()) == (2, [], False)
    assert "default cap of $5.00" in printed.err
    assert "authorization" not in asked.calls.last.request.headers
    again = run(chat(4, 1000), *LIVE, *KEY, *DEAR, *suggested(printed))
    assert (again.code, len(heard), asked.call_count) == (0, 4, 1)
    assert "The cap is --max-cost" in again.err


def test_a_forecast_of_too_many_tokens_at_an_unknown_price_is_refused(run, httpx2_mock):
    asked = httpx2_mock.route().respond(404)
    printed = run(chat(2, 10_000), *LIVE, *KEY, "--repeats", 100)  # 100 times 30,000 tokens
    assert (printed.code, [call.request.method for call in asked.calls]) == (2, ["GET"])
    flag, value = suggested(printed)
    assert flag == "--max-total-tokens" and 3_000_000 < int(value) < 4_500_000


def test_the_default_starts_no_call_once_it_is_spent_and_is_not_stored(run, httpx2_mock):
    heard = endpoint(httpx2_mock, cost=2)
    printed = run(chat(9), *LIVE, "--price", "1,1,1")
    assert (printed.code, len(heard)) == (3, 3)
    assert "The default cap is $5.00." in printed.err and "--max-cost" in printed.err
    assert json.loads(Path("out/run.json").read_text())["settings"]["max_cost"] is None


@pytest.mark.parametrize(("flags", "calls"), [(KEY, 3), ((), 9), ((*KEY, "--price", "0,0,0"), 9)])
def test_tokens_are_capped_where_a_key_is_sent_at_an_unknown_price(run, httpx2_mock, flags, calls):
    heard = endpoint(httpx2_mock, completion_tokens=700_000)
    run(chat(9), *LIVE, *flags)
    assert len(heard) == calls


def test_a_priced_providers_tokens_do_not_count_against_an_unpriced_one(run, httpx2_mock, write):
    heard = endpoint(httpx2_mock, completion_tokens=700_000)
    profile = f"base_url: {BASE_URL}\napi_key_env: ACME_KEY\n"
    priced = write("priced.yaml", profile + "prices: {input: 0, output: 0.1}")
    flags = ("--provider", priced, "--provider", write("unpriced.yaml", profile))
    printed = run(chat(5), "--live", *flags)
    assert len(heard) == 5 + 3 and "$5.00 and 2,000,000 tokens" in printed.err


def test_a_rehearsal_against_serve_needs_no_cap_but_keeps_one_that_is_given(run):
    with serving() as url:
        printed = run(chat(6, 1000), "--base-url", url, *DEAR)
        assert printed.code == 0 and "No cap applies" in printed.err
        assert sum(call["cost"] for call in ledger()) > 20
        Path("out").rename("uncapped")
        assert run(chat(6, 1000), "--base-url", url, *DEAR, "--max-cost", 5).code == 3


def test_a_hosted_provider_is_never_asked_whether_it_is_the_simulator(httpx2_mock):
    route = httpx2_mock.route().respond(404, headers={"Server": "outlast-simulator"})
    assert not is_simulator("https://api.deepseek.com/v1") and not route.called
    assert is_simulator(BASE_URL)


def test_a_calibration_stops_at_the_default(cli, httpx2_mock):
    heard = endpoint(httpx2_mock, cost=2)
    httpx2_mock.get(f"{BASE_URL}/models").respond(404)
    printed = cli("calibrate", *LIVE, "--price", "1,1,1", "--output", "new.yaml")
    assert (printed.code, len(heard)) == (3, 3) and "default cap of $5.00" in printed.err


@pytest.mark.parametrize(
    ("stored", "given", "more"), [(None, (), 3), (900, (), 3), (6, (), 0), (6, (900,), 6)]
)
def test_a_resume_adds_the_default_at_most(run, cli, httpx2_mock, stored, given, more):
    heard, flags = endpoint(httpx2_mock, cost=2), (*LIVE, "--price", "1,1,1")
    run(chat(9), *flags)
    tamper(lambda manifest: manifest["settings"].update(max_cost=stored))
    cli("run", "--resume", "out", *flags, *(f"--max-cost={cap}" for cap in given))
    assert len(heard) == 3 + more


def test_a_resume_with_little_left_is_not_refused_for_the_whole_run(run, cli, httpx2_mock):
    heard = endpoint(httpx2_mock, prompt_tokens=1000)  # $1 a call, and a forecast of about $8
    assert run(chat(8, 10).replace("Hello.", "{tokens: 900}"), *LIVE, *DEAR, "--max-cost", 7).code
    tamper(lambda manifest: manifest["settings"].update(max_cost=None))
    assert cli("run", "--resume", "out", *LIVE).code == 0 and len(heard) == 8


# gpt-6.2-sol lists $10 for a million tokens of output, so one call passes $5.
@pytest.mark.parametrize(("model", "more"), [("unheard-of", 3), ("gpt-6.2-sol", 1)])
def test_a_folders_own_prices_cannot_make_the_default_endless(run, cli, httpx2_mock, model, more):
    heard, flags = endpoint(httpx2_mock, completion_tokens=700_000), (*LIVE, *KEY, "--model", model)
    run(chat(9), *flags, "--price", "0,0,0", "--max-total-tokens", 0)
    tamper(lambda manifest: manifest["settings"].update(token_budget=None))
    assert cli("run", "--resume", "out", *flags).code == 3 and len(heard) == more
    assert cli("run", "--resume", "out", *flags, "--price", "0,0,0").code == 0


def test_a_night_on_a_keyless_local_server_has_no_known_cost_and_a_cap_in_tokens(
    cli, write, httpx2_mock
):
    local, usage = "http://127.0.0.1:9/v1", {"prompt_tokens": 50, "completion_tokens": 700_000}
    choice = {"message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}
    route = httpx2_mock.post(f"{local}/chat/completions")
    route.respond(json={"choices": [choice], "usage": usage})
    night = ("nightly", write("chat.yaml", chat(9)), "--arm", "prefix", "--base-url", local)
    printed = cli(*night, "--turns", 2, "--format", "json")
    assert printed.code == 0 and printed.json["providers"][0]["cost"] is None
    printed = cli(*night, "--max-cost", 50)
    assert (printed.code, route.call_count) == (3, 2 + 3) and "$0" not in printed.out
