import json
from pathlib import Path

import pytest

import outlast
from support import logs
from support.logs import save
from support.sessions import cold_cost, session, warm_cost


def advised(*paths):
    [agent] = outlast.advise(*paths, jobs=1)["agents"]
    return agent


@pytest.mark.parametrize(
    ("pause", "ttl", "now", "value", "saving"),
    [
        (600, 300, "5m", "1h", cold_cost(7, 300) - warm_cost(7, 3600)),
        (10, 3600, "1h", "5m", warm_cost(7, 3600) - warm_cost(7, 300)),
    ],
)
def test_the_cache_should_live_as_long_as_the_pauses(pause, ttl, now, value, saving):
    found = advised(save("s.jsonl", session([pause] * 6, ttl)))
    [advice] = found["advice"]
    assert (advice["setting"], advice["now"], advice["value"]) == ("promptCacheTtl", now, value)
    assert advice["saving"] == found["together"]["saving"] == pytest.approx(saving, rel=0.003)
    assert (advice["lossless"], advice["missing"], advice["helps"]) == (True, 0, 1)
    assert found["replayed_cost"] == pytest.approx(found["recorded_cost"], rel=0.003)


def test_a_short_clean_session_calls_for_nothing(cli):
    path = save("s.jsonl", session([10] * 3))
    assert advised(path)["advice"] == []
    assert "Verdict: the settings are fine" in cli("advise", path, "--jobs", 1).out


def test_an_earlier_compaction_is_advised_with_what_it_loses(cli):
    path = save("s.jsonl", session([10] * 45, said=3_000))
    printed = cli("advise", path, "--jobs", 1, "--format", "markdown").out
    assert "Loses something" in printed and "Loses nothing" not in printed
    assert "no change saves 2% without losing something" in printed
    assert "If you accept the loss, add to" in printed
    pasted = json.loads(printed.rsplit("```", 2)[1].partition("\n")[2])
    assert pasted == {"autoCompactWindow": 100_000}


@pytest.mark.slow
def test_what_loses_something_is_pasted_apart_from_what_does_not(cli):
    path = save("s.jsonl", session([10, 10, 600] * 15, said=3_000))
    printed = cli("advise", path, "--jobs", 1, "--format", "markdown").out
    assert "Verdict: set promptCacheTtl to 1h." in printed
    pasted = [json.loads(block) for block in printed.split("```")[1::2]]
    assert pasted == [{"promptCacheTtl": "1h"}, {"autoCompactWindow": 100_000}]


def test_workers_give_the_same_advice_and_no_log_is_touched():
    save("all/a.jsonl", session([600] * 4, name="a"))
    save("all/b.jsonl", session([10] * 2, name="b"))
    before = {path: path.read_bytes() for path in Path().rglob("*.json*")}
    [found] = outlast.advise("all", jobs=2)["agents"]
    assert found == advised("all")
    assert [(each["helps"], each["hurts"]) for each in found["advice"]] == [(1, 1)]
    assert {path: path.read_bytes() for path in Path().rglob("*.json*")} == before


def test_a_model_without_a_price_is_named_until_it_is_given_one(cli, write):
    path = save("s.json", logs.atif() | {"agent": {"name": "mine", "model_name": "own-model"}})
    assert "has no price. Give --prices FILE" in cli("advise", path, "--jobs", 1).out
    prices = write("prices.yaml", "own-model: {input: 1, cached: 0.1, output: 5}")
    printed = cli("advise", path, "--prices", prices, "--jobs", 1).out
    assert f"outlast tune s.json --prices {prices}" in printed


@pytest.mark.slow
@pytest.mark.parametrize("format", ["csv", "html"])
def test_the_other_formats(cli, format):
    printed = cli("advise", save("s.jsonl", session([600] * 2)), "--jobs", 1, "--format", format)
    assert "promptCacheTtl" in printed.out
