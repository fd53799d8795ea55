"""Finds the arms that would never change the context, by playing only the baseline, `prefix`.

Until an arm first changes something, it sees just what `prefix` sees. So each is shown those
contexts, and one that never changes any in a trial is `prefix` by another name there, and need not
play it.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NoReturn

from outlast.bench.analysis.comparison import PairingKey
from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context
from outlast.bench.plugins.arm_part import ArmPart, Transform
from outlast.bench.plugins.arm_spec import ArmSpec
from outlast.bench.plugins.chain import ArmFailed, Chain
from outlast.bench.runner.caller import TrialEnded
from outlast.bench.runner.execution.in_memory import play_in_memory
from outlast.bench.runner.planning.plan import Plan
from outlast.bench.runner.planning.trial_plan import TrialPlan
from outlast.bench.tuning.playing import play_trials


def inactive_arms(arms: Sequence[ArmSpec], baseline: Plan) -> dict[PairingKey, set[str]]:
    """Return, for each trial of the baseline, the names of the arms that would change nothing."""
    # A program must be given the model's answers, and a server's edits leave the context as it is.
    # So both kinds always get a trial of their own.
    watched = [
        arm for arm in arms if not any(part.program or part.edits_at_server for part in arm.parts)
    ]
    found = play_trials(partial(_inactive_in, watched), baseline.trials)
    return dict(zip(map(pairing_of, baseline.trials), found, strict=True))


def pairing_of(trial: TrialPlan) -> PairingKey:
    """Return the work that the trial shares with those of other arms."""
    return PairingKey(trial.start.scenario, trial.start.provider, trial.start.repeat)


def _inactive_in(arms: Sequence[ArmSpec], trial: TrialPlan) -> set[str]:
    watcher = _Watcher("", inactive={arm.name: arm for arm in arms})
    play_in_memory(replace(trial, arm=replace(trial.arm, parts=(watcher,))))
    return set(watcher.inactive)


def _refuse_call(context: Context, max_tokens: int, model: str | None = None) -> NoReturn:
    """Stand in for `env.complete`. An arm that calls the model has acted, whatever it returns."""
    raise TrialEnded("error", None)


@dataclass(frozen=True)
class _Watcher(ArmPart):
    """An arm that changes nothing, and removes from `inactive` each arm that would act."""

    inactive: dict[str, ArmSpec] = field(default_factory=dict)

    @property
    def is_built_in(self) -> bool:
        """True, as the watcher runs users' code only through chains, which guard it themselves."""
        return True

    def create(self) -> Transform:
        """Return the transform for one conversation, with its own instance of each arm."""
        chains: dict[str, Chain] = {}

        def acts(name: str, context: Context, env: Env) -> bool:
            try:
                if name not in chains:
                    chains[name] = Chain(self.inactive[name])
                return any(result != context for result in chains[name].apply(context, env))
            except (ArmFailed, TrialEnded):
                return True  # The arm's own trial will report the error.

        def watch(context: Context, env: Env) -> Context:
            if not self.inactive:
                raise TrialEnded("completed", None)  # There is nothing left to find out.
            without_model = copy(env)
            vars(without_model)["complete"] = _refuse_call
            for name in [name for name in self.inactive if acts(name, context, without_model)]:
                del self.inactive[name]
            return context

        return watch
