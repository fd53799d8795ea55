"""Imports each session once, and replays it under many arms on every core."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from math import ceil
from typing import Any, NamedTuple

from outlast.bench.analysis.summary import summarise
from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context
from outlast.bench.context.items import Note, Summary
from outlast.bench.plugins.arm_spec import ArmSpec, installed_arm, object_arm, with_settings
from outlast.bench.runner.execution.in_memory import play_in_memory
from outlast.bench.runner.planning.plan import make_plan
from outlast.bench.runner.planning.trial_plan import TrialPlan
from outlast.bench.runner.settings import Settings
from outlast.bench.scenario.spool import Spool, SpooledWorkload
from outlast.billing.advise.outcomes import ReplayArm, ReplayOutcome
from outlast.billing.advise.sessions import StoredSession
from outlast.io.write.terminal import progress
from outlast.llm.prompt.filler import generate
from outlast.logs.importer.importing import imported
from outlast.parallel.workers import map_after_warming_up, map_on_workers

LARGER_BY = 15_000
"""In public logs, up to about this many more tokens follow a compaction than the arms assume."""


class Replayer(NamedTuple):
    """Replays sessions on `jobs` processes, or on the cluster at `scheduler`."""

    jobs: int
    scheduler: str | None = None

    def replay(self, wanted: Iterable[tuple[StoredSession, ReplayArm]]) -> None:
        """Replay each session under the arm paired with it, unless `outcomes` holds that."""
        pending: defaultdict[StoredSession, list[ReplayArm]] = defaultdict(list)
        for session, arm in dict.fromkeys(wanted):
            if arm not in session.outcomes:
                pending[session].append(arm)
        if not pending:
            return
        self._import([session for session in pending if not session.workloads])
        batches = _batches(pending, self.jobs)
        tasks = ((batch.workload, batch.arms) for batch in batches)
        played = map_on_workers(_outcomes, tasks, self.jobs, self.scheduler)
        parts = defaultdict(list)
        with progress(sum(len(batch.arms) for batch in batches), "replay") as advance:
            for batch, outcomes in zip(batches, played, strict=True):
                for arm, outcome in zip(batch.arms, outcomes, strict=True):
                    parts[batch.session, arm].append(outcome)
                advance(len(outcomes))
        for (session, arm), outcomes in parts.items():
            totals: Iterable[Any] = map(sum, zip(*outcomes, strict=True))
            session.outcomes[arm] = ReplayOutcome(*totals)

    def _import(self, sessions: Sequence[StoredSession]) -> None:
        """Give each session its workloads, which are kept on disk."""
        owners = [session for session in sessions for _ in session.logs]
        if not owners:
            return
        logs = (log for session in sessions for log in session.logs)
        spool = Spool()
        workloads = map_after_warming_up(_workload, logs, self.jobs, self.scheduler)
        with progress(len(owners), "log") as advance:
            for session, workload in zip(owners, workloads, strict=True):
                session.workloads.append(spool.put(workload))
                advance(1)


class _Batch(NamedTuple):
    session: StoredSession
    workload: SpooledWorkload
    arms: list[ReplayArm]


def _batches(pending: Mapping[StoredSession, list[ReplayArm]], jobs: int) -> list[_Batch]:
    """Divide the replays into tasks for the workers.

    The replays of one workload share much of their work, so they are split only as far as it takes
    to keep every core busy.
    """

    def work(batch: _Batch) -> int:
        return batch.workload.size * len(batch.arms)

    whole = [_Batch(each, part, arms) for each, arms in pending.items() for part in each.workloads]
    work_per_job, batches = sum(map(work, whole)) / jobs, []
    # The longest go first, so that no core is left with one of them at the end.
    for batch in sorted(whole, key=work, reverse=True):
        count = min(len(batch.arms), ceil(work(batch) / work_per_job))
        batches += [batch._replace(arms=batch.arms[start::count]) for start in range(count)]
    return batches


def _workload(read_log: Callable[[], bytes]) -> SpooledWorkload:
    return imported(pickle.loads(read_log())).shelved()  # This run pickled it, so it is safe.


@cache
def _arm_spec(arm: ReplayArm) -> ArmSpec:
    spec = installed_arm(arm.name)
    if arm.has_larger_summaries:
        spec = object_arm(f"{arm.name}-larger", _with_larger_summaries(spec.parts[0].definition()))
    return with_settings(spec, dict(arm.settings))


def _with_larger_summaries(agent_arm: Any) -> type:
    """Return an arm like the agent's, after each of whose compactions more text is sent."""

    class LargerSummaries(agent_arm):  # type: ignore[misc]
        def __call__(self, context: Context, env: Env) -> Context:
            after: Context = super().__call__(context, env)
            added = set(after.of(Summary)).difference(context.of(Summary))
            if not added:
                return after
            items = [item for item in after.items if item is not _reloaded_text()]
            items.insert(max(map(items.index, added)) + 1, _reloaded_text())
            return after.with_items(items)

    return LargerSummaries


@cache
def _reloaded_text() -> Note:
    """Return what stands for the files and notes that an agent loads again after a compaction."""
    return Note(generate("reloaded", LARGER_BY))


def _outcomes(task: tuple[SpooledWorkload, list[ReplayArm]]) -> list[ReplayOutcome]:
    workload, arms = task[0], [*map(_arm_spec, task[1])]
    plans = make_plan(Settings(arms=tuple(arm.name for arm in arms)), [workload], arms).trials
    # The trials never share a cache, and one salt lets their first messages be tokenised once.
    salt = {"salt": plans[0].start.salt}
    return [_outcome(replace(plan, start=plan.start.model_copy(update=salt))) for plan in plans]


def count_compactions(purposes: Iterable[str]) -> int:
    """Count the runs of calls that write summaries, as some agents take two for one compaction."""
    writes_summary = (purpose in ("summary", "compact") for purpose in purposes)
    return sum(is_compaction for is_compaction, _ in groupby(writes_summary))


def _outcome(plan: TrialPlan) -> ReplayOutcome:
    trial = play_in_memory(plan)
    calls, summary = trial.calls, summarise(trial)
    logged = (call for call in calls if call.recorded_cost is not None)
    return ReplayOutcome(
        unfinished_parts=int(summary.status != "completed" or bool(summary.summariser_failed)),
        cost=sum(call.cost or 0 for call in calls),
        steps_cost=sum(call.cost or 0 for call in logged),
        steps=summary.steps_completed,
        compactions=count_compactions(call.purpose for call in calls),
        forgotten=summary.forgotten,
        lost=summary.lost,
        audited_steps=0 if summary.missing is None else summary.steps_completed,
        missing_steps=sum(bool(call.missing) for call in calls),
    )
