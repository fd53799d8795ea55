"""Finds the best arm for some workloads, and confirms it on new seeds.

The search plays every variant of every arm, and then chains of the best variants. Its winner is
called the pick. The best of many arms may have been lucky, so the pick is played again, against the
baseline and the runner-up, on seeds that the search did not use.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from outlast.bench.analysis.comparison import Trials
from outlast.bench.analysis.eligibility import LossLimits, dropped
from outlast.bench.analysis.verdict import Verdict
from outlast.bench.ledger.records import Manifest
from outlast.bench.plugins.arm_spec import ArmSpec, chained, installed_arm
from outlast.bench.runner.settings import Settings
from outlast.bench.scenario.load import Workload
from outlast.bench.tuning.candidates import BASELINE, families
from outlast.bench.tuning.evaluator import Evaluator
from outlast.bench.tuning.inactive import inactive_arms
from outlast.bench.tuning.scores import Score, score, trade_offs
from outlast.errors import InputError
from outlast.io.write.formatting import plural
from outlast.io.write.terminal import note

CONFIRMING_SEEDS = 5
# How many of the best arms are each tried together with every other arm that helps.
_ARMS_TO_EXTEND = 2
_LONGEST_CHAIN = 3
_SIZE_TOLERANCE = 0.001


@dataclass(frozen=True)
class Confirmation:
    """How the pick did on seeds that the search did not use."""

    settings: Settings
    """The settings with which `outlast run` gives the same figures."""
    scores: list[Score]
    holds: bool
    best: str | None
    """The search's pick if that holds, or else the best arm on the new seeds."""
    seeds_matter: bool
    """False if every seed gave the same sizes, so that the new ones tested little."""


@dataclass(frozen=True)
class Tuning:
    """The result of a search and of its confirmation."""

    manifest: Manifest
    """The manifest of the baseline's trials in the search."""
    loss_limits: LossLimits
    verdict: Verdict
    """The verdict on the search's seeds, before the confirmation."""
    candidates: int
    never_acted: list[str]
    trials: int
    failures: dict[str, str]
    pick: str | None
    lossless: str | None
    """The best arm of the search that drops no text."""
    trade_offs: list[Score]
    confirmation: Confirmation | None

    @property
    def arm(self) -> str | None:
        """The arm to recommend, or None if the search had no pick."""
        return self.confirmation.best if self.confirmation else None


def tune(settings: Settings, workloads: list[Workload], arms: Sequence[ArmSpec]) -> Tuning:
    """Find the best arm for the workloads. The `arms` narrow or extend the search."""
    evaluator = Evaluator(settings, workloads)
    prefix = installed_arm(BASELINE)
    baseline = evaluator.plan([prefix])
    variants = families(arms)
    singles = list({arm.name: arm for family in variants.values() for arm in family}.values())
    evaluator.play([prefix])
    if BASELINE in evaluator.failures:
        raise InputError(
            f"the baseline arm, {BASELINE}, failed, so there is nothing to compare with: "
            f"{evaluator.failures[BASELINE]}"
        )
    evaluator.inactive = inactive_arms(singles, baseline)
    inactive = set.intersection(*evaluator.inactive.values())
    note(f"Trying {plural(len(singles) - len(inactive), 'candidate')}.")
    evaluator.play(arm for arm in singles if arm.name not in inactive)
    leaders = _leaders(evaluator, variants)
    _play_chains(evaluator, leaders)
    verdict = evaluator.verdict(evaluator.arms)
    pick = evaluator.best(evaluator.arms)
    lossless = evaluator.best(_lossless_arms(evaluator))
    confirmation, failures, trials = None, evaluator.failures, evaluator.trials
    if pick:
        unseen = _play_unseen_seeds(evaluator, pick)
        confirmation = _confirmation(unseen, pick)
        failures, trials = failures | unseen.failures, trials + unseen.trials
    return Tuning(
        baseline.manifest,
        evaluator.loss_limits,
        verdict,
        candidates=len(evaluator.arms) + len(evaluator.failures) + len(inactive),
        never_acted=sorted(inactive),
        trials=trials,
        failures=failures,
        pick=pick,
        lossless=lossless,
        trade_offs=trade_offs(evaluator, pick, [lossless, *_best_set_aside(verdict)]),
        confirmation=confirmation,
    )


def _best_set_aside(verdict: Verdict) -> list[str]:
    """Return the arms that the report names because they would have won under other rules."""
    choice = [verdict.outlasted, verdict.forgetful[0]] if verdict.outlasted else []
    return [*verdict.lossy[:1], *verdict.passed_over[:1], *choice]


def _lossless_arms(evaluator: Evaluator) -> list[str]:
    return [arm for arm, trials in evaluator.arms.items() if not dropped(trials)]


def _qualified_arms(evaluator: Evaluator) -> list[str]:
    limits = evaluator.loss_limits
    return [arm for arm, trials in evaluator.arms.items() if not limits.objections(trials)]


def _leaders(evaluator: Evaluator, variants: Mapping[str, Sequence[ArmSpec]]) -> list[str]:
    """Return the best variant of each arm that beats the baseline, the best of them first."""
    # If an arm finishes without dropping text, an arm that drops text needs the user's consent.
    # That is judged over all arms, because one family may hold no arm that finishes.
    too_lossy = set(evaluator.verdict(evaluator.arms).lossy)
    eligible_families = (
        [arm.name for arm in family if arm.name not in too_lossy] for family in variants.values()
    )
    # An arm that is exhausted alone may finish in a chain, so barred arms must not hide it.
    qualified = set(_qualified_arms(evaluator))
    unranked = {
        evaluator.best([BASELINE, *filter(qualified.__contains__, family)]) or BASELINE
        for family in eligible_families
    }
    ranked = []
    while best := evaluator.best(unranked - {BASELINE}):
        ranked.append(best)
        unranked.remove(best)
    return ranked


def _play_chains(evaluator: Evaluator, leaders: Sequence[str]) -> None:
    """Pair the best arms with the other leaders, and add to a chain for as long as it wins."""
    # Arms that cut what arrives go before arms that edit history, which then have less to edit.
    order = sorted(leaders, key=lambda arm: (score(evaluator, arm, None).breaks, arm))
    growing = [{arm} for arm in leaders[:_ARMS_TO_EXTEND]]
    for _ in range(_LONGEST_CHAIN - 1):
        grown = [parts | {arm} for parts in growing for arm in leaders if arm not in parts]
        chains = {}
        for parts in grown:
            links = [evaluator.specs[arm] for arm in order if arm in parts]
            # The pick is printed for `--arm`, which reads a `+` before a digit as part of a number.
            if not any(link.name[0].isdigit() for link in links[1:]):
                chains[chained(links)] = parts
        evaluator.play(chains)
        best = evaluator.best(_qualified_arms(evaluator))
        growing = [parts for chain, parts in chains.items() if chain.name == best]


def _play_unseen_seeds(searched: Evaluator, pick: str) -> Evaluator:
    """Play the pick, the baseline and the runner-up on new seeds, and return their evaluator."""
    picked_parts = set(searched.specs[pick].parts)
    rivals = (arm for arm in searched.arms if not picked_parts <= set(searched.specs[arm].parts))
    # Among only three arms, a summariser that the search found too aggressive might not seem so.
    passed_over = searched.verdict(searched.arms).passed_over
    runner_up = searched.best(arm for arm in rivals if arm not in passed_over) or BASELINE
    repeats = max(CONFIRMING_SEEDS, searched.settings.repeats)
    arms = tuple(dict.fromkeys((BASELINE, pick, runner_up)))
    settings = replace(
        searched.settings, arms=arms, seed=searched.settings.seed + 1, repeats=repeats
    )
    note(f"Confirming on {repeats} unseen seeds.")
    evaluator = Evaluator(settings, searched.workloads, results=searched.results)
    evaluator.play(searched.specs[arm] for arm in arms)
    return evaluator


def _confirmation(unseen: Evaluator, pick: str) -> Confirmation:
    best = unseen.best(unseen.arms)
    # A saving that is lost in the noise is no reason to leave the baseline.
    holds = pick in unseen.verdict(unseen.arms).cheapest and (best != BASELINE or pick == BASELINE)
    return Confirmation(
        unseen.settings,
        [score(unseen, arm, pick) for arm in sorted(unseen.arms, key=lambda arm: arm != pick)],
        holds,
        pick if holds else best,
        _seeds_matter(unseen.arms[BASELINE]),
    )


def _seeds_matter(trials: Trials) -> bool:
    """Whether the seed changed the number of prompt tokens in any scenario."""
    sizes = defaultdict(list)
    for case, trial in trials.items():
        sizes[case.scenario].append(trial.summary.prompt_tokens or 0)
    return any(
        max(token_counts) > min(token_counts) * (1 + _SIZE_TOLERANCE)
        for token_counts in sizes.values()
    )
