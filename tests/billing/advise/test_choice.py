"""The rules by which a value is chosen, on outcomes that are given and not replayed."""

from dataclasses import replace

import pytest

from outlast.billing.advise.advise import Adviser
from outlast.billing.advise.observed import ObservedSettings
from outlast.billing.advise.outcomes import ReplayOutcome
from outlast.billing.advise.sampling import SessionSample
from outlast.billing.advise.sessions import StoredSession
from outlast.billing.advise.verdict import next_steps, verdict

LONG = ObservedSettings("", "m", None, None, 1_000_000, None, 250_000, 0, 0, pings=False)
SHORT = replace(LONG, longest_prompt=30_000)


class GivenOutcomes:
    """Stands for the replayer. A replay costs $100, less what `saving` says of its settings."""

    def __init__(self, saving, missing=0):
        self.saving, self.missing = saving, missing

    def replay(self, wanted):
        for session, arm in wanted:
            settings = dict(arm.settings)
            saved = self.saving(session, settings) - 5 * arm.has_larger_summaries if settings else 0
            compactions, missing = 3 * bool(settings), self.missing * bool(settings)
            cost = 100 - saved
            session.outcomes[arm] = ReplayOutcome(0, cost, cost, 50, compactions, 0, 0, 50, missing)


def advised(saving, seen=(LONG,), missing=0):
    sessions = [
        StoredSession("claude-code", str(n), "log", n, 100, each, [[]])
        for n, each in enumerate(seen)
    ]
    adviser = Adviser(GivenOutcomes(saving, missing), most_missing=0.05)
    return adviser.advise("claude-code", SessionSample.drawn(sessions, 0))


def by_window(savings):
    return lambda _, settings: savings.get(settings.get("autoCompactWindow"), 0)


@pytest.mark.parametrize(("mild", "chosen"), [(32, 200_000), (31, 150_000)])
def test_the_mildest_value_with_four_fifths_of_the_best_saving_is_advised(mild, chosen):
    [(tried, value)] = advised(by_window({200_000: mild, 150_000: 40, 100_000: 35})).advice
    assert value.value == chosen
    assert [option.effect.saving for option in tried.options] == [mild, 40, 35]
    assert tried.range == (value.effect.saving - 5, value.effect.saving)


def test_the_loss_is_judged_on_the_sessions_that_change():
    saving, seen = by_window({150_000: 20}), [LONG, SHORT, SHORT]
    found = advised(saving, seen, missing=2)
    effect = found.together.effect
    assert (effect.changed_sessions, effect.missing) == (1, 2 / 50)
    assert (effect.break_even, effect.break_even_steps) == (100 / 80 - 1, 12.5)
    said = " ".join(verdict(found))
    assert "in 1 of 3 sessions, with 3 more compactions" in said and "25% more steps" in said
    assert advised(saving, seen, missing=4).advice == []


@pytest.mark.parametrize(("saving", "is_advised"), [(9, False), (10, True)])
def test_a_lossy_saving_must_survive_a_tenth_more_steps(saving, is_advised):
    """Ten percent more of $91 is $100.10, and of $90 it is $99."""
    assert bool(advised(by_window({150_000: saving})).advice) == is_advised


def test_a_lossy_saving_must_survive_more_steps_at_the_low_end_of_its_interval():
    """A saving of $9.20 passes by 11 cents, which is less than a sample can be sure of."""
    saving = by_window({150_000: 9.2})
    assert advised(saving, [LONG] * 60).advice
    assert not advised(saving, [LONG] * 120).advice


def test_nothing_is_advised_that_the_interval_does_not_support():
    def saving(session, _):
        return 48 if int(session.key) % 2 else -40

    found = advised(saving, [replace(SHORT, lifetime="5m")] * 120)
    [option] = found.tried[0].options
    low, high = option.effect.interval
    assert low < 0 < 120 * 4 < high
    assert option.objection in ("unsure", "saves_too_little") and found.advice == []


@pytest.mark.parametrize(
    ("both", "together"),
    [(45, ["promptCacheTtl", "autoCompactWindow"]), (30, ["autoCompactWindow"])],
)
def test_the_settings_together_save_no_less_than_the_best_alone(both, together):
    def saving(_, settings):
        lifetime, window = "promptCacheTtl" in settings, settings.get("autoCompactWindow")
        return (both if lifetime else 40) if window == 150_000 else 10 * lifetime

    found = advised(saving, [replace(LONG, lifetime="5m")])
    assert [*found.together.settings] == together
    assert found.together.effect.saving == max(both, 40)
    assert found.lossless_together.settings == {"promptCacheTtl": "1h"}
    assert ("instead" in [*next_steps(found, None)][1].caption) == (both < 40)


def test_a_window_that_the_newest_session_already_has_is_not_advised_again():
    lowered = replace(LONG, compacts_at=115_000, longest_prompt=115_000)
    saving = by_window({200_000: 20, 150_000: 40, 100_000: 41})

    def saving_on_long(session, settings):
        return saving(session, settings) * (session.seen is LONG)

    outgrown = advised(saving_on_long, [lowered, LONG])
    assert outgrown.together.settings == {"autoCompactWindow": 150_000}
    found = advised(saving_on_long, [LONG, lowered])
    assert found.advice == []
    assert "autoCompactWindow is already 150,000 by your most recent" in " ".join(verdict(found))


@pytest.mark.parametrize(
    ("version", "needs"), [("2.1.39", "2.1.243"), ("2.1.300", None), ("", None)]
)
def test_a_setting_that_is_newer_than_the_logs_comes_with_an_update(version, needs):
    found = advised(lambda *_: 10, [replace(SHORT, lifetime="5m", version=version)])
    assert found.advice[0][0].needs_version == needs
    assert ("update Claude Code to 2.1.243" in next(verdict(found))) == bool(needs)


@pytest.mark.parametrize(("least", "is_warned"), [(-1, True), (1, False)])
def test_a_range_that_reaches_a_loss_says_so(least, is_warned):
    found = advised(by_window({150_000: 20}))
    found = replace(found, together=found.together._replace(range=(least, 20)))
    assert ("might cost you money" in " ".join(verdict(found))) == is_warned
