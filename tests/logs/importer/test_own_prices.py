"""`--prices` gives a log's unlisted model its rates, and leaves the others their own."""

import os
from pathlib import Path

import pytest

import outlast
from support.logs import save
from support.sessions import MODEL, REPLY, cold_cost, prompts, session

NEW = "claude-next"
RATES = f"{NEW}: {{input: 30, cached: 3, cache_write: 37.5, output: 150}}"  # ten times MODEL's


@pytest.fixture
def prices():
    Path("prices.yaml").write_text(RATES)
    return "prices.yaml"


def cost(found):
    return found["trials"][0]["cost"]


def test_each_call_is_priced_by_its_own_model(prices):
    log = save("s.jsonl", session([600], models=[NEW, MODEL]))
    first, second = (tokens * 3.75e-6 + REPLY * 15e-6 for tokens in prompts(2))
    found = outlast.run(log, arm="prefix", prices=prices)
    assert cost(found) == pytest.approx(10 * first + second, rel=0.003)
    assert found["verdicts"][0]["recorded"]["cost"] == pytest.approx(10 * first + second)


def test_a_log_that_is_left_out_of_a_total_counts_once_it_has_rates(cli, prices):
    save("all/a.jsonl", session([600], name="a"))
    save("all/b.jsonl", session([600], models=[NEW] * 2, name="b"))
    assert "no price: b. Run again with --prices FILE." in cli("run", "all", "--jobs=1").out
    trials = outlast.run("all", arm="prefix", prices=prices, jobs=1)["trials"]
    assert sum(each["cost"] for each in trials) == pytest.approx(11 * cold_cost(2, 300), rel=0.003)


def test_the_hourly_cache_costs_twice_the_input(prices):
    log = save("s.jsonl", session([], 3600, models=[NEW]))
    bill = prompts(1)[0] * 60e-6 + REPLY * 150e-6
    assert cost(outlast.run(log, arm="prefix", prices=prices)) == pytest.approx(bill, rel=0.003)


def test_a_log_can_be_priced_as_a_model_of_the_file(prices):
    found = outlast.run(save("s.jsonl", session([600])), arm="prefix", prices=prices, model=NEW)
    assert cost(found) == pytest.approx(10 * cold_cost(2, 300), rel=0.003)
    assert found["verdicts"][0]["recorded"]["cost"] == pytest.approx(cold_cost(2, 300))


def test_an_import_keeps_the_rates(prices):
    log = save("s.jsonl", session([600], models=[NEW] * 2))
    outlast.import_log(log, output="s.yaml", prices=prices)
    found = outlast.run("s.yaml", arm="prefix")
    assert cost(found) == pytest.approx(10 * cold_cost(2, 300), rel=0.003)


def test_a_replay_finds_the_file_from_another_folder(prices):
    log = save("s.jsonl", session([600], models=[NEW] * 2))
    made = outlast.run(Path(log).resolve(), arm="prefix", prices=prices, out="run")
    os.chdir("run")
    assert outlast.run(replay=".", out="../again")["trials"] == made["trials"]


def test_tune_compares_dollars_and_passes_the_file_on(prices):
    log = save("s.jsonl", session([600], models=[NEW] * 2))
    found = outlast.tune(log, arm="dedupe-reads", prices=prices, jobs=1)
    assert found["measure"] == "work_cost"
    assert "--prices prices.yaml" in found["confirmation"]["command"]


@pytest.mark.parametrize(
    ("words", "said"),
    [(["smoke"], "For a scenario, give --price."), (["s.jsonl", "--price=1,1,1"], "Remove one.")],
)
def test_a_file_that_would_do_nothing_is_refused(cli, prices, words, said):
    save("s.jsonl", session([600]))
    printed = cli("run", *words, "--prices", prices)
    assert printed.code == 2 and said in printed.err
