"""Which arm to ship.

Of the arms that lose and forget nothing: the one that lasts longest, and the cheapest of those
that last at least 90% as long. Within 2%, or within the noise, is a tie.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from outlast.analysis.comparison import (
    Case,
    Measure,
    Ratio,
    Sample,
    Trials,
    by_arm,
    cost_ratio,
    endurance_ratio,
    equal_work,
    measure_for,
)
from outlast.analysis.summary import TrialResult
from outlast.providers.prices import Prices

Arms = Mapping[str, Trials]


@dataclass(frozen=True)
class Verdict:
    """No field depends on the order of the trials."""

    winner: str | None
    """The one to ship. Of arms that tie on cost: one that lasts longest, the baseline first."""
    cheapest: tuple[str, ...]
    """Several in a tie. None if no arm qualifies, or cost is unknown and several do."""
    longest: tuple[str, ...]
    contenders: tuple[str, ...]
    """The arms that qualify and last long enough, the cheapest first."""
    forgetful: tuple[str, ...]
    """Arms that last longer or cost less, but lose or forget something."""
    cut_short: tuple[str, ...]
    """Arms with a trial that ended in error or at the budget. No such trial is counted."""
    measure: Measure | None


@dataclass(frozen=True)
class PriceSwitch:
    cached_price: float
    """US dollars per million cached tokens."""
    above: bool
    arm: str
    """The cheaper one above, or else below, that price."""


def decide(
    results: Iterable[TrialResult],
    baseline: str | None = None,
    *,
    min_kept: float = 0,
    sample: Sample = "repeat",
) -> Verdict:
    """Judge trials, of one scenario or of several taken together: decide(map(Outcome.of, trials)).

    An arm that keeps less than `min_kept` in any trial counts as forgetful.
    """
    entered = dict(sorted(by_arm(results).items()))
    arms = comparable(entered)
    measure = measure_for(arms.values())
    started = {arm: trials for arm, trials in arms.items() if _steps(trials)}
    whole = {arm: trials for arm, trials in started.items() if _is_whole(entered[arm], min_kept)}
    longest, contenders, cheapest = _rank(whole, measure, sample)
    winner = min(cheapest, key=lambda arm: (arm not in longest, arm != baseline), default=None)

    others = {arm: trials for arm, trials in started.items() if arm not in whole}
    if whole:
        lasting, cheap = whole[longest[0]], whole[contenders[0]]
        forgetful = [
            arm
            for arm, trials in others.items()
            if _side(endurance_ratio(trials, lasting, sample)) > 0
            or (
                measure
                and _lasts_enough(trials, lasting)
                and _side(cost_ratio(trials, cheap, measure, sample)) < 0
            )
        ]
    else:
        outlasting, _, undercutting = _rank(others, measure, sample)
        forgetful = list(dict.fromkeys(undercutting + outlasting))
    cut = [arm for arm in entered if any(t.summary.cut_short for t in entered[arm].values())]
    return Verdict(winner, cheapest, longest, contenders, tuple(forgetful), tuple(cut), measure)


def comparable(arms: Arms) -> dict[str, Trials]:
    """The arms that can be judged, on the cases that every one of them played to its end."""
    ended = {
        arm: {case for case, trial in trials.items() if not trial.summary.cut_short}
        for arm, trials in arms.items()
    }
    players = Counter(case for cases in ended.values() for case in cases)
    if not players:
        return {}
    fullest = min(players, key=lambda case: (-players[case], case))
    judged = [arm for arm in arms if fullest in ended[arm]]
    shared = sorted(set.intersection(*(ended[arm] for arm in judged)))
    return {arm: {case: arms[arm][case] for case in shared} for arm in judged}


def price_switch(arms: Arms, verdict: Verdict, prices: Prices | None) -> PriceSwitch | None:
    """The nearest price of cached tokens, from free to full price, at which the winner changes."""
    if not (prices and verdict.winner and verdict.measure == "work_cost"):
        return None
    switches = []
    for rival in set(verdict.contenders) - set(verdict.cheapest):
        dearer, more_cached = 0.0, 0
        for _, theirs, ours in equal_work(arms[rival], arms[verdict.winner]):
            if theirs.cached_tokens is None or ours.cached_tokens is None:
                return None
            dearer += (theirs.work_cost or 0) - (ours.work_cost or 0)
            more_cached += theirs.cached_tokens - ours.cached_tokens
        if more_cached and 0 < (price := prices.cached - dearer * 1e6 / more_cached) < prices.input:
            switches.append(PriceSwitch(price, more_cached < 0, rival))
    return min(switches, key=lambda s: (abs(s.cached_price - prices.cached), s.arm), default=None)


def _rank(arms: Arms, measure: Measure | None, sample: Sample) -> tuple[tuple[str, ...], ...]:
    """The longest, the contenders and the cheapest."""
    if not arms:
        return (), (), ()
    by_length = sorted(arms, key=lambda arm: -_steps(arms[arm]))
    top = arms[by_length[0]]
    contenders = [arm for arm in by_length if _lasts_enough(arms[arm], top)]
    longest = tuple(a for a in contenders if not _side(endurance_ratio(arms[a], top, sample)))
    if measure is None:
        return longest, tuple(contenders), tuple(contenders) if len(contenders) == 1 else ()

    def versus(arm: str, other: str) -> Ratio | None:
        return cost_ratio(arms[arm], arms[other], measure, sample)

    def is_undercut(arm: str) -> bool:
        ratios = (versus(other, arm) for other in contenders)
        return any(ratio and ratio.value < 1 - 1e-9 for ratio in ratios)

    # Each pair is compared over its own steps, so three arms can beat each other in a circle.
    # Their cost over the steps that all of them completed settles that.
    horizon = {case: min(len(arms[arm][case].steps) for arm in contenders) for case in top}
    contenders.sort(key=lambda arm: _spent_by(arms[arm], horizon, measure))
    best = next((arm for arm in contenders if not is_undercut(arm)), contenders[0])
    contenders.sort(key=lambda arm: arm != best)
    return longest, tuple(contenders), tuple(a for a in contenders if not _side(versus(a, best)))


def _spent_by(trials: Trials, horizon: Mapping[Case, int], measure: Measure) -> float:
    reached = (trials[case].steps[steps - 1] for case, steps in horizon.items() if steps)
    return float(sum(getattr(step.spent, measure) for step in reached))


def _side(ratio: Ratio | None) -> int:
    """1 above, -1 below, 0 for a tie."""
    return 0 if ratio is None or ratio.tie else 1 if ratio.value > 1 else -1


def _steps(trials: Trials) -> int:
    return sum(len(trial.steps) for trial in trials.values())


def _lasts_enough(trials: Trials, longest: Trials) -> bool:
    return 10 * _steps(trials) >= 9 * _steps(longest)


def _is_whole(trials: Trials, min_kept: float) -> bool:
    summaries = (trial.summary for trial in trials.values())
    return not any(
        s.lost or s.forgotten or (s.kept is not None and s.kept < min_kept) for s in summaries
    )
