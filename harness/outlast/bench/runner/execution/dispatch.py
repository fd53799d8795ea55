"""Plays a list of trials: in turn, on threads if they are live, or on worker processes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from outlast.bench.analysis.causes import is_itemised
from outlast.bench.ledger.records import TrialEnd, TrialKey
from outlast.bench.ledger.writer import LedgerEntry
from outlast.bench.plugins.arm_part import ArmObject
from outlast.bench.plugins.isolation.redirect_stdout import arms_print_to_stderr
from outlast.bench.runner.caller import RunResources
from outlast.bench.runner.planning.trial_plan import TrialPlan
from outlast.bench.runner.stored_runs.replay_source import ReplaySource
from outlast.bench.runner.trial import play
from outlast.io.write.terminal import progress
from outlast.parallel.stopping import stopping_at_once, stopping_gently
from outlast.parallel.threads import run_on_threads
from outlast.parallel.workers import map_on_workers

Sources = Mapping[TrialKey, Callable[[], ReplaySource]]
"""Opens the recording of each trial that has one. Recordings are large, so each is opened late."""


def dispatch(
    trials: Sequence[TrialPlan],
    resources: RunResources,
    on_end: Callable[[TrialEnd], None],
    sources: Sources,
) -> None:
    """Play the trials under a progress bar, and pass each trial's end to `on_end`."""
    if not trials:
        return
    settings = trials[0].settings
    live = trials[0].has_real_model
    jobs = min(settings.jobs, len(trials))
    turns_left = {trial.start.key: trial.turns for trial in trials}

    def emit(entry: LedgerEntry) -> None:
        resources.emit(entry)
        turns_left[entry.record.key] -= entry.record.ends_turn
        advance(entry.record.ends_turn)

    def finish(end: TrialEnd) -> None:
        on_end(end)
        advance(turns_left[end.key])

    def play_here(trial: TrialPlan) -> None:
        source = sources[trial.start.key]() if trial.start.key in sources else None
        # A replay or a resume records what its run did, so that both give the same report.
        describes = source is None or is_itemised(source.trial.calls)
        own = replace(resources, emit=emit, replay_source=source, describes_prompts=describes)
        finish(play(trial, own))

    signal_handling = stopping_gently(resources.stopping) if live else stopping_at_once()
    with (
        progress(sum(turns_left.values()), "turn") as advance,
        signal_handling,
        arms_print_to_stderr(),
    ):
        if live and jobs > 1:
            run_on_threads(
                [partial(play_here, trial) for trial in trials], jobs, resources.stopping.set
            )
            return
        use_workers = (
            (jobs > 1 or settings.scheduler)
            and not (resources.budget.limited or settings.spot_check)
            and not any(map(_has_object_arm, trials))
        )
        # Workers have no recording, so trials that had begun are finished here.
        for trial in trials:
            if not use_workers or trial.start.key in sources:
                play_here(trial)
        if use_workers:
            fresh = [trial for trial in trials if trial.start.key not in sources]
            work = partial(_play_on_worker, traces=resources.traces)
            # Results come in order, so the run folder is the same as that of a serial run.
            for entries, end in map_on_workers(work, fresh, jobs, settings.scheduler):
                for entry in entries:
                    emit(entry)
                finish(end)


def _play_on_worker(trial: TrialPlan, traces: bool) -> tuple[list[LedgerEntry], TrialEnd]:
    """Play a trial, and return its ledger entries and its end for the parent process to save."""
    entries: list[LedgerEntry] = []
    with arms_print_to_stderr():
        return entries, play(trial, RunResources(entries.append, traces=traces))


def _has_object_arm(trial: TrialPlan) -> bool:
    """Return whether the trial has an arm given as a Python object, which cannot go to a worker.

    Such a trial can still come with many jobs, as in the forecast of a live run.
    """
    return any(isinstance(part.origin, ArmObject) for part in trial.arm.parts)
