"""The verdict on summarisers, from ledgers built by hand."""

import pytest

from outlast.bench.analysis.break_even import break_even
from outlast.bench.analysis.eligibility import LossLimits
from outlast.bench.analysis.run_analysis import analyse
from outlast.bench.report.data import as_data
from outlast.bench.report.layout import ReportLayout
from support.ledgers import call, extra, run, trial

DIES = trial("prefix", [1] * 10, "exhausted")
FINISHES = trial("prefix", [9] * 40)


def summariser(arm, cost=1, kept=0.5, size=1000, calls=1, steps=40, status="completed", **fields):
    loss = {"forgotten": 3, "summarised": 3, "dropped": ("replies",), "missing": False} | fields
    step = call(cost, kept=kept, summary_tokens=size, **loss)
    return trial(arm, [extra("summary", 0)] * calls + [step] * steps, status)


def verdict(*trials, **limits):
    return as_data([analyse(run(*trials), loss_limits=LossLimits(**limits))], False)["verdicts"][0]


def test_a_summariser_wins_if_no_other_arm_finishes():
    found = verdict(DIES, summariser("sum", cost=2), trial("hindsight", [1] * 40))
    assert (found["winner"], found["may_drop_because"]) == ("sum", "nothing_else_finishes")
    assert "including 3 user messages, into 1,000 tokens" in found["text"]


def test_or_if_none_finishes_and_it_lasts_far_longer():
    assert verdict(DIES, summariser("sum", status="exhausted"))["winner"] == "sum"
    brief = summariser("sum", cost=0.1, steps=11, status="exhausted")
    assert verdict(DIES, brief)["winner"] == "prefix"


@pytest.mark.parametrize("forgotten", [0, 3])
def test_being_cheaper_and_seldom_quoted_is_no_reason_to_summarise(forgotten):
    cheap = summariser("sum", forgotten=forgotten, summarised=forgotten)
    found = verdict(FINISHES, cheap)
    assert (found["winner"], found["lossy"]) == ("prefix", ("sum",))
    assert "give --min-kept 50%" in found["text"]
    masks = trial("mask", [call(5, dropped=("replies",), kept=0.1)] * 40)
    assert verdict(DIES, masks, cheap)["winner"] == "mask"


def test_with_min_kept_the_cheapest_that_meets_it_wins():
    arms = FINISHES, summariser("mild", 3, kept=0.9), summariser("hard", 1, kept=0.2)
    winners = [verdict(*arms, min_kept=least)["winner"] for least in (0.2, 0.21, 0.91)]
    assert winners == ["hard", "mild", "prefix"]
    assert verdict(DIES, *arms[1:], min_kept=0.2)["winner"] == "hard"


@pytest.mark.parametrize(("kept", "winner"), [(0.4, "hard"), (0.39, "mild")])
def test_a_summariser_must_keep_two_thirds_as_much_as_any(kept, winner):
    found = verdict(DIES, summariser("mild", 2, kept=0.6), summariser("hard", 1, kept=kept))
    assert found["winner"] == winner
    if winner == "mild":
        assert found["passed_over"] == ("hard",)
        assert "keeps 39% of the text against 60%. Break-even: 100% more steps" in found["text"]


@pytest.mark.parametrize(("cost", "winner"), [(1.01, "long"), (1.1, "long"), (1.11, "short")])
def test_within_a_tenth_in_cost_the_larger_summary_wins(cost, winner):
    found = verdict(DIES, summariser("short", size=200), summariser("long", cost, size=3000))
    assert found["winner"] == winner
    assert ("a summary of 200 tokens against 3,000" in found["text"]) == (winner == "long")


@pytest.mark.parametrize("limits", [{}, {"min_kept": 0}])
@pytest.mark.parametrize(
    "flaw", [{"summarised": 2}, {"calls": 5}, {"wasted_summary": True}, {"lost": ("a.py",)}]
)
def test_if_only_arms_that_may_not_win_finish_there_is_no_winner(flaw, limits):
    found = verdict(DIES, summariser("sum", **flaw), **limits)
    assert (found["winner"], found["cheapest"], found["outlasted"]) == (None, (), "prefix")
    assert "between stopping early with prefix, which is exhausted at turn 11" in found["text"]
    assert "sum finishes all 40 turns" in found["text"]


def test_an_older_ledger_does_not_say_what_was_summarised():
    analysis = analyse(run(DIES, summariser("sum", size=0, summarised=None)))
    data = as_data([analysis], False)
    assert [each["summarised"] for each in data["trials"]] == [0, None]
    assert data["verdicts"][0]["winner"] is None
    assert "Run it again" in " ".join(ReportLayout(analysis, False, True).caveats())


def test_the_break_even_is_the_further_steps_that_bring_the_costs_level():
    # Forty steps at 6 cost 240, and so do sixty of them 360, as forty at 9 do.
    assert break_even(240, 360, 40) == (0.5, 20)
    assert break_even(360, 360, 40) is break_even(0, 360, 40) is None
    arms = FINISHES, summariser("sum", 6), trial("lossless", [7] * 40)
    data = as_data([analyse(run(*arms), loss_limits=LossLimits(min_kept=0))], False)
    assert [row["break_even"] for row in data["comparisons"]] == [None, pytest.approx(0.5), None]
    assert "Break-even: 50% more steps (20)" in data["verdicts"][0]["text"]


def test_min_kept_goes_by_the_kept_that_the_report_shows():
    # 10 steps at 20% and 30 at 100% make 80%, though the mean of the two trials is 60%.
    def played(arm, cost, *shares):
        return [
            trial(arm, [call(cost, kept=kept)] * steps, scenario=name)
            for name, steps, kept in zip("ab", (10, 30), shares, strict=True)
        ]

    both = run(*played("prefix", 2, 1, 1), *played("trim", 1, 0.2, 1))
    totals = [analyse(both, loss_limits=LossLimits(least)).totals[0] for least in (0.8, 0.81)]
    assert [total.verdict.winner for total in totals] == ["trim", "prefix"]


def test_an_arm_that_loses_a_scenario_does_not_win_throughout():
    trials = [
        trial(arm, [cost], scenario=scenario, provider=provider)
        for provider in ("acme", "bolt")
        for scenario, costs in {"big": (100, 50), "small": (1, 2)}.items()
        for arm, cost in zip(("prefix", "other"), costs, strict=True)
    ]
    assert ReportLayout(analyse(run(*trials)), False, True).verdict()[0] == (
        "Verdict: other wins in total on every provider, but not on small/acme and small/bolt."
    )
