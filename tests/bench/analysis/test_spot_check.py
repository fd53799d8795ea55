"""The statistics of a spot check, against published intervals and exact arithmetic."""

from math import comb

import pytest

from outlast.bench.analysis.confidence import paired_score_interval
from outlast.bench.analysis.spot_check import SpotAnswers, SpotPair, result_of
from outlast.bench.ledger.spot_check import JudgedAnswer, SpotCoverage

Z_SQUARED = 1.959964**2


def answers(*groups):
    """Each group is a number of pairs, the arm's outcome and the control's."""
    outcomes = [(arm, control) for number, arm, control in groups for _ in range(number)]
    pairs = [
        SpotPair("s", step, 1, step, "", "", JudgedAnswer(arm, ""), JudgedAnswer(control, ""))
        for step, (arm, control) in enumerate(outcomes, 1)
    ]
    return SpotAnswers(pairs, SpotCoverage(len(pairs), 0))


def test_the_interval_is_tangos():
    # Fagerland, Lydersen and Laake (2014) give this interval for 1 and 7 discordant pairs of 21.
    assert paired_score_interval(1, 7, 21) == pytest.approx((-0.517, -0.026), abs=5e-4)
    edge = Z_SQUARED / (40 + Z_SQUARED)
    assert paired_score_interval(0, 0, 40) == pytest.approx((-edge, edge))
    assert paired_score_interval(0, 40, 40) == pytest.approx((-1, 2 * edge - 1))


def chance_of(result, steps, gain, loss):
    """The exact chance of a result, given each pair's chance of a gain and of a loss."""
    return sum(
        comb(steps, gains) * gain**gains * comb(steps - gains, losses) * loss**losses
        * (1 - gain - loss) ** (steps - gains - losses)
        for gains in range(steps + 1)
        for losses in range(steps - gains + 1)
        if result_of(gains, losses, steps, steps) == result
    )  # fmt: skip


@pytest.mark.parametrize(
    "steps", [5, 12, *(pytest.param(steps, marks=pytest.mark.slow) for steps in (20, 40, 80))]
)
def test_a_model_that_is_right_at_random_seldom_makes_an_arm_look_worse(steps):
    for right in (0.5, 0.7, 0.9):
        discordant = right * (1 - right)
        assert chance_of("worse", steps, discordant, discordant) < 0.04


def test_an_arm_that_is_just_over_ten_points_worse_seldom_passes():
    assert chance_of("passed", 40, 0.01, 0.12) < 0.025


@pytest.mark.parametrize(
    ("groups", "result", "more_steps"),
    [
        ([(40, "agreed", "agreed")], "passed", None),
        ([(39, "agreed", "agreed")], "unsettled", 1),
        ([(40, "fetched", "agreed")], "passed", None),
        ([(4, "differed", "agreed")], "worse", None),
        # The score test needs losses / sqrt(losses) > 1.96, which is 3.85 losses, at 13 steps.
        ([(3, "differed", "agreed"), (7, "agreed", "agreed")], "unsettled", 3),
        ([(5, "agreed", "agreed"), (55, "differed", "differed")], "nothing_learnt", None),
        # Fetches where the control failed too must not hide the arm's own failures.
        ([(9, "differed", "agreed"), (30, "fetched", "differed")], "worse", None),
        ([(39, "agreed", "agreed"), (9, "cut_off", "agreed")], "unsettled", 1),
        ([], "nothing_learnt", None),
    ],
)
def test_what_the_pairs_show(groups, result, more_steps):
    check = answers(*groups).figures()
    assert (check.result, check.more_steps) == (result, more_steps)


def test_a_repeat_that_asks_the_same_again_adds_no_pairs():
    once = answers((20, "agreed", "agreed"))
    varied = SpotAnswers([pair._replace(history="other") for pair in once.pairs], once.coverage)
    assert SpotAnswers.pooled([once, once]).figures().steps == 20
    assert SpotAnswers.pooled([once, varied]).figures().steps == 40
