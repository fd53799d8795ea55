"""Finds the arms that would never change the context, by playing only the baseline, `prefix`.

Until an arm first changes something, it sees just what `prefix` sees. So each is shown those
contexts, and one that never changes any is `prefix` by another name and needs no trial.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context
from outlast.bench.plugins.arm_spec import ArmPart, ArmSpec, Transform
from outlast.bench.plugins.chain import ArmFailed, Chain
from outlast.bench.runner.caller import TrialEnded
from outlast.bench.runner.in_memory import play_in_memory
from outlast.bench.runner.plan import Plan


def inactive_arms(arms: Sequence[ArmSpec], baseline: Plan) -> set[str]:
    """The names of the arms that would change nothing in any trial of the baseline's plan."""
    # A program must be given the model's answers, so it always gets a trial of its own.
    watched = [arm for arm in arms if not any(part.program for part in arm.parts)]
    watcher = _Watcher("", idle={arm.name: arm for arm in watched})
    for trial in baseline.trials:
        if watcher.idle:
            play_in_memory(replace(trial, arm=replace(trial.arm, parts=(watcher,))))
    return set(watcher.idle)


@dataclass(frozen=True)
class _Watcher(ArmPart):
    """An arm that changes nothing, and removes from `idle` each arm that would make a change."""

    idle: dict[str, ArmSpec] = field(default_factory=dict)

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
                    chains[name] = Chain(self.idle[name])
                return any(result != context for result in chains[name].apply(context, env))
            except (ArmFailed, TrialEnded):
                return True  # The arm's own trial will report the error.

        def watch(context: Context, env: Env) -> Context:
            for name in [name for name in self.idle if acts(name, context, env)]:
                del self.idle[name]
            return context

        return watch
