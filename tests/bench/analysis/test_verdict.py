import math
from itertools import permutations

import pytest

from outlast.bench.analysis.eligibility import LossLimits
from outlast.bench.analysis.run_analysis import analyse
from outlast.bench.analysis.summary import TrialResult
from outlast.bench.analysis.verdict import decide
from outlast.bench.report.verdict import verdict_lines
from support.ledgers import call, extra, run, trial


def verdict(*trials, **options):
    return decide(map(TrialResult.of, trials), "prefix", LossLimits(**options))


def repeats(arm, costs):
    return [trial(arm, [cost], repeat=number) for number, cost in enumerate(costs, 1)]


def comparison(*trials):
    return analyse(run(*trials)).comparisons[0]


@pytest.mark.parametrize(("steps", "winner"), [(90, "short"), (89, "long")])
def test_if_none_finishes_the_cheapest_must_last_nine_tenths_as_long(steps, winner):
    found = verdict(trial("long", [2] * 100, "exhausted"), trial("short", [1] * steps, "exhausted"))
    assert (found.winner, found.longest) == (winner, ("long",))


def test_an_arm_that_finishes_beats_one_that_does_not():
    assert (
        verdict(trial("long", [2] * 100), trial("prefix", [1] * 99, "exhausted")).winner == "long"
    )


def test_dying_early_is_not_a_saving():
    # 95 in all against 100, but 95 against 90 over the same steps.
    found = verdict(trial("long", [1] * 100), trial("short", [95 / 90] * 90, "exhausted"))
    assert found.cheapest == ("long",)


@pytest.mark.parametrize(("cost", "tie"), [(98, True), (97.9, False)])
def test_within_two_percent_is_a_tie_that_the_baseline_takes(cost, tie):
    found = verdict(trial("prefix", [100]), trial("other", [cost]))
    assert found.cheapest == (("other", "prefix") if tie else ("other",))
    assert found.winner == ("prefix" if tie else "other")


def test_within_the_noise_is_a_tie():
    base = repeats("prefix", [100, 100, 100])
    assert len(verdict(*base, *repeats("other", [70, 90, 110])).cheapest) == 2
    assert verdict(*base, *repeats("other", [89, 90, 91])).cheapest == ("other",)


def test_the_interval_is_paired():
    # Differences from 0.9 × 100 are -10, 0 and 10, so s = 10, and t(2) = 4.303.
    found = comparison(*repeats("prefix", [100] * 3), *repeats("other", [80, 90, 100]))
    ratio = found.to_baseline["other"].ratio
    factor = math.exp(4.303 * 10 / math.sqrt(3) / 90)
    assert ratio.interval == pytest.approx((0.9 / factor, 0.9 * factor), rel=1e-4)
    found = comparison(*repeats("prefix", [1, 30, 900]), *repeats("other", [0.5, 15, 450]))
    assert found.to_baseline["other"].ratio.interval == pytest.approx((0.5, 0.5))


def test_a_ratio_counts_extra_calls_and_scripted_output_over_shared_steps():
    base = trial("prefix", [4, 4, extra("reread", 50)], "exhausted")
    chatty = call(99, work_cost=1)
    other = trial("other", [chatty, extra("summary", 2), extra("probe", 70), 1, 500])
    to_baseline = comparison(base, other).to_baseline["other"]
    assert (to_baseline.ratio.value, to_baseline.steps) == (0.5, 2)


def test_a_third_arm_that_stops_sooner_does_not_decide_between_two():
    early = trial("early", [1] * 90 + [20] * 10)
    late = trial("late", [2] * 100)
    assert verdict(early, late, trial("dear", [9] * 90, "exhausted")).winner == "late"


def test_arms_that_beat_each_other_in_a_circle_have_one_winner_in_any_order():
    # Over 9 steps a < b < c. Over 10, c < a.
    trials = [
        trial("a", [1] * 9 + [50], "exhausted"),
        trial("b", [2] * 9, "exhausted"),
        trial("c", [3] * 10, "exhausted"),
    ]
    (found,) = {verdict(*order) for order in permutations(trials)}
    assert found.winner == "a"


def test_forgetting_is_named_only_where_it_pays():
    def forgets(arm, cost, steps, status="exhausted"):
        return trial(arm, [call(cost, forgotten=1)] * steps, status)

    found = verdict(
        trial("prefix", [2] * 10, "exhausted"),
        forgets("cheaper", 1, 10),
        forgets("longer", 5, 20),
        forgets("dearer", 3, 10),
        forgets("brief", 1, 5),
        trial("loses", [call(1, lost=["a.py"])] * 10, "exhausted"),
    )
    assert (found.winner, found.forgetful) == ("prefix", ("cheaper", "loses", "longer"))


def test_an_arm_that_completes_nothing_wins_nothing():
    dead = trial("dead", [], "exhausted")
    assert verdict(dead, trial("prefix", [5])).cheapest == ("prefix",)
    found = verdict(dead, trial("window", [call(forgotten=1)]))
    assert (found.winner, found.forgetful) == (None, ("window",))


@pytest.mark.parametrize("status", ["error", "budget", None])
def test_a_trial_that_was_cut_short_is_left_out(status):
    found = verdict(trial("prefix", [2] * 10), trial("other", [1] * 10, status))
    assert (found.winner, found.cut_short) == ("prefix", ("other",))
    assert verdict(trial("other", [1], status)).winner is None


def test_a_repeat_that_one_arm_missed_is_left_out_for_all():
    base = [trial("prefix", [2] * 5, repeat=number) for number in (1, 2)]
    found = verdict(*base, trial("other", [1] * 5), trial("other", [1], "budget", repeat=2))
    assert (found.winner, found.longest) == ("other", ("other", "prefix"))


def test_without_prices_uncached_tokens_decide():
    found = comparison(
        trial("prefix", [call(None, prompt_tokens=1000, cached_tokens=900)]),
        trial("other", [call(None, prompt_tokens=400, cached_tokens=0)]),
    )
    assert (found.verdict.measure, found.verdict.winner) == ("uncached_tokens", "prefix")
    assert found.to_baseline["other"].ratio.value == 4


def test_without_cached_counts_nothing_is_called_cheapest():
    found = verdict(*(trial(arm, [call(None, cached_tokens=None)]) for arm in "ab"))
    assert (found.measure, found.winner, found.longest) == (None, None, ("a", "b"))


def test_min_kept():
    trials = trial("prefix", [2]), trial("other", [call(1, kept=0.4)])
    assert (verdict(*trials).winner, verdict(*trials).lossy) == ("prefix", ("other",))
    assert verdict(*trials, min_kept=0.4).may_drop_because == "min_kept"
    assert verdict(*trials, min_kept=0.5).forgetful == ("other",)


def dropping(arm, missed, cost=1, status="completed", **place):
    """A hundred steps, of which so many quote something dropped. None: nothing says."""
    missing = [None if missed is None else step < missed for step in range(100)]
    steps = [call(cost, dropped=("command output",), missing=each) for each in missing]
    return trial(arm, steps, status, **place)


@pytest.mark.parametrize(
    ("missed", "loss_limits", "wins"),
    [(5, {}, True), (6, {}, False), (None, {}, False), (6, {"max_missing": 0.06}, True)],
)
def test_dropping_text_wins_only_if_it_is_seldom_quoted(missed, loss_limits, wins):
    found = verdict(
        trial("prefix", [3] * 100),
        trial("dedupe", [2] * 100),
        dropping("mask", missed),
        **loss_limits,
    )
    assert (found.winner, found.lossy) == (("mask", ()) if wins else ("dedupe", ("mask",)))
    assert found.lossless == "dedupe"


def test_dropping_text_wins_if_nothing_else_finishes():
    found = verdict(trial("prefix", [1] * 99, "exhausted"), dropping("mask", 50, cost=2))
    assert (found.winner, found.may_drop_because) == ("mask", "nothing_else_finishes")
    assert found.lossless == "prefix"


def test_text_is_not_dropped_for_a_tie():
    found = verdict(trial("prefix", [9] * 100), trial("z", [1.01] * 100), dropping("mask", 0))
    assert (found.winner, found.cheapest) == ("z", ("z",))


def test_a_log_does_not_vouch_for_a_scenario_without_uses():
    base = [trial("prefix", [2] * 100, scenario=name) for name in "ab"]
    masks = dropping("mask", 0, scenario="a"), dropping("mask", None, scenario="b")
    assert verdict(*base, *masks).winner == "prefix"


@pytest.mark.parametrize(
    "other",
    [
        trial("other", [call(1, dropped=("replies",), dropped_replies_early=True, missing=False)]),
        trial("other", [1], end={"summariser_failed": True}),
        trial("hindsight", [1]),
        trial("dedupe-reads+hindsight", [1]),
    ],
)
def test_what_never_wins_even_against_an_exhausted_arm(other):
    found = verdict(trial("prefix", [9], "exhausted"), other, min_kept=0)
    assert (found.winner or found.outlasted) == "prefix"
    assert (found.winner == "prefix") == ("hindsight" in other.start.arm)


def test_over_scenarios_the_cheapest_in_total_wins_however_wide_the_interval():
    costs = {"a": (100, 30), "b": (10, 9.7), "c": (10, 9.7)}
    trials = [
        trial(arm, [cost], scenario=name)
        for name, pair in costs.items()
        for arm, cost in zip(("prefix", "other"), pair, strict=True)
    ]
    [total] = analyse(run(*trials)).totals
    assert total.to_baseline["other"].ratio.interval[1] > 1
    assert total.verdict.cheapest == ("other",)
    assert "too few to promise it for other work" in " ".join(verdict_lines(total))


def test_cheaper_from_is_the_turn_from_which_it_stays_so():
    # In all: 1, 7, 8, 9, 10 against 3, 6, 8, 12, 16.
    found = comparison(trial("prefix", [3, 3, 2, 4, 4]), trial("other", [1, 6, 1, 1, 1]))
    assert found.to_baseline["other"].cheaper_from_turn == 4


def test_the_cached_price_at_which_the_winner_changes():
    # 100 fresh + 1,000 cached costs the same as 500 fresh when cached is 0.4 of fresh.
    found = comparison(
        trial("prefix", [call(0.2, prompt_tokens=1100, cached_tokens=1000)]),
        trial("other", [call(0.5, prompt_tokens=500, cached_tokens=0)]),
    ).price_switch
    assert (found.arm, found.above, found.cached_price) == ("other", True, pytest.approx(400))


def test_no_price_is_claimed_for_an_arm_that_reads_the_prices():
    adapts = {"read_prices": True}
    found = comparison(
        trial("prefix", [call(0.2, prompt_tokens=1100, cached_tokens=1000)]),
        trial("other", [call(0.5, prompt_tokens=500, cached_tokens=0)], end=adapts),
    )
    assert found.price_switch is None


@pytest.mark.parametrize("cached", [0, 10])
def test_no_price_is_claimed_for_a_cheaper_arm_that_lost_a_tie(cached):
    # The saving is within the noise, so the arm that drops text loses at any price.
    lossy = {"kept": 0.9, "dropped": ("command output",), "missing": False, "cached_tokens": cached}
    found = comparison(
        *repeats("prefix", [100] * 3),
        *repeats("other", [call(cost, **lossy) for cost in (70, 90, 110)]),
    )
    assert (found.verdict.winner, found.verdict.contenders) == ("prefix", ("other", "prefix"))
    assert found.price_switch is None
