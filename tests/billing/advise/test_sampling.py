import random
from dataclasses import dataclass

import pytest

import outlast
from outlast.billing.advise import sampling
from outlast.billing.advise.sampling import SessionSample
from support.logs import save
from support.sessions import cold_cost, session, warm_cost


@dataclass(frozen=True)
class Session:
    key: str
    recorded_cost: float
    saving: float


def sessions(count):
    """Costs with a long tail. The dearer a session is, the larger the share that it may save."""
    rng = random.Random(0)
    costs = [rng.lognormvariate(0, 1.5) for _ in range(count)]
    return [Session(str(n), c, c * rng.uniform(-0.1, min(0.6, c))) for n, c in enumerate(costs)]


def saving(sample, **more):
    return sample.total(lambda each: each.saving, **more)


@pytest.mark.parametrize(("count", "seed"), [(60, 0), (200, None)])
def test_few_sessions_or_no_seed_give_the_exact_total(count, seed):
    every = sessions(count)
    assert saving(SessionSample.drawn(every, seed)) == (sum(each.saving for each in every), 0)


def test_a_sample_depends_on_the_seed_and_not_on_the_order():
    every = sessions(200)
    drawn = SessionSample.drawn(every, 0).weights
    assert len(drawn) == 60 and drawn[max(every, key=lambda each: each.recorded_cost)] == 1
    assert drawn == SessionSample.drawn(every[::-1], 0).weights
    assert drawn.keys() != SessionSample.drawn(every, 1).weights.keys()


@pytest.mark.slow
def test_the_interval_holds_the_total_about_19_times_in_20():
    every = sessions(300)
    total = sum(each.saving for each in every)
    estimates = [saving(SessionSample.drawn(every, seed)) for seed in range(100)]
    assert 88 <= sum(abs(value - total) <= margin for value, margin in estimates) < 100


@pytest.mark.slow
def test_the_interval_allows_for_rare_bad_guesses_that_a_sample_misses():
    """One guess in 50 is off, by 30% of the cost. Three samples in ten hold no such session."""
    every = [Session(str(n), 1, 0.3 * (n % 50 == 0)) for n in range(500)]
    estimates = [saving(SessionSample.drawn(every, seed)) for seed in range(40)]
    assert sum(abs(value - 3) <= margin for value, margin in estimates) >= 37


def test_a_guess_that_is_off_by_a_share_of_the_cost_is_corrected_exactly():
    every = sessions(200)
    value, _ = saving(
        SessionSample.drawn(every, 0), guessed=lambda each: each.saving + each.recorded_cost / 5
    )
    assert value == pytest.approx(sum(each.saving for each in every))


def test_sessions_that_the_sample_misses_leave_their_whole_cost_in_doubt():
    sample = SessionSample.drawn(sessions(200), 0)
    unseen = [each for each in sample.sessions if each not in sample.weights]
    margin = saving(sample, applies=unseen.__contains__).margin
    assert margin == pytest.approx(sum(each.recorded_cost for each in unseen))


@pytest.mark.slow
def test_every_log_is_billed_and_a_sample_is_replayed(monkeypatch, cli):
    monkeypatch.setattr(sampling, "SAMPLE_SIZE", 4)
    calls = range(3, 12)
    for count in calls:
        save(f"all/{count}.jsonl", session([600] * (count - 1), name=f"s{count}-"))
    expected = sum(cold_cost(count, 300) - warm_cost(count, 3600) for count in calls)
    [sampled], [whole] = (outlast.advise("all", jobs=1, all=a)["agents"] for a in (False, True))
    assert sampled["recorded_cost"] == pytest.approx(sum(cold_cost(n, 300) for n in calls))
    assert (sampled["sessions"], sampled["replayed_sessions"], sampled["sampled"]) == (9, 4, True)
    assert (whole["replayed_sessions"], whole["together"]["interval"]) == (9, None)
    for found in (sampled, whole):
        assert found["together"]["saving"] == pytest.approx(expected, rel=0.003)
    printed = " ".join(cli("advise", "all", "--jobs", 1, "--seed", 3).out.split())
    assert "a sample of 4 sessions" in printed and "95% interval" in printed
