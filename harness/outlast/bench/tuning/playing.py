"""Plays many simulated trials in memory, on workers and under a progress bar."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from outlast.bench.runner.planning.trial_plan import TrialPlan
from outlast.io.write.terminal import progress
from outlast.parallel.stopping import stopping_at_once
from outlast.parallel.workers import map_on_workers

Result = TypeVar("Result")


def play_trials(
    play: Callable[[TrialPlan], Result], trials: Sequence[TrialPlan]
) -> Iterator[Result]:
    """Yield `play(trial)` for each trial in order, using the workers that its settings allow."""
    if not trials:
        return
    settings = trials[0].settings
    jobs = min(settings.jobs, len(trials))
    with progress(sum(trial.turns for trial in trials), "turn") as advance, stopping_at_once():
        played = map_on_workers(play, trials, jobs, settings.scheduler)
        for trial, result in zip(trials, played, strict=True):
            advance(trial.turns)
            yield result
