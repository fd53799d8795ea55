"""Imports each session once, and replays it under many arms on every core."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from math import ceil
from typing import NamedTuple

from outlast.bench.analysis.summary import summarise
from outlast.bench.plugins.arm_spec import ArmSpec, installed_arm, with_settings
from outlast.bench.runner.in_memory import play_in_memory
from outlast.bench.runner.plan import TrialPlan, make_plan
from outlast.bench.runner.settings import Settings
from outlast.bench.runner.workers import map_after_warming_up, map_on_workers
from outlast.bench.scenario.spool import Spool, SpooledWorkload
from outlast.billing.advise.agent_settings import AGENTS, ObservedSettings, Value, Values
from outlast.io.write.terminal import progress
from outlast.logs.importer.importing import ReplayableSession, imported


class ReplayOutcome(NamedTuple):
    """The figures of one session, replayed under one arm."""

    finished: bool
    cost: float
    """The cost of all calls, including those that write summaries, whether logged or added."""
    steps_cost: float
    """The cost of only those calls that the log has too."""
    steps: int
    compactions: int
    forgotten: int
    lost: int
    missing_steps: int | None
    drops_text: bool


@dataclass(eq=False)
class StoredSession:
    """An imported session, with the outcome of each arm that it has been replayed under."""

    agent: str
    workload: SpooledWorkload
    seen: ObservedSettings
    recorded_cost: float
    unpriced: list[str]
    outcomes: dict[ArmSpec, ReplayOutcome] = field(default_factory=dict)

    @property
    def is_priced(self) -> bool:
        """Whether the session has a cost, and a price for each of its models."""
        return bool(self.recorded_cost) and not self.unpriced

    def arm_with(self, changes: Values) -> ArmSpec:
        """The arm that replays this session with these settings changed, and all else as it was."""
        agent = AGENTS.get(self.agent)
        acting: dict[str, Value] = {}
        for setting in agent.settings if agent else ():
            if setting.name in changes and setting.acts(self.seen, changes[setting.name]):
                acting |= {**setting.needs, setting.name: changes[setting.name]}
        if self.seen.pings and self.agent == "pi":
            acting.setdefault("cacheWarming", "idle")
        if not (agent and acting):
            return _arm("prefix")
        return _arm(self.agent, **{**agent.idle, **acting})


def stored(
    sessions: Iterator[ReplayableSession], jobs: int, scheduler: str | None
) -> Iterator[StoredSession]:
    """Import the sessions in parallel, and yield each with its workload spooled to disk."""
    spool = Spool()
    for session in map_after_warming_up(_import, sessions, jobs, scheduler):
        session.workload = spool.put(session.workload)
        yield session


def replay(
    wanted: Iterable[tuple[StoredSession, ArmSpec]], jobs: int, scheduler: str | None
) -> None:
    """Replay each session under the arm paired with it, unless `outcomes` holds that already."""
    pending: defaultdict[StoredSession, list[ArmSpec]] = defaultdict(list)
    for session, arm in dict.fromkeys(wanted):
        if arm not in session.outcomes:
            pending[session].append(arm)
    batches = _batches(pending, jobs)
    tasks = ((session.workload, arms) for session, arms in batches)
    with progress(sum(map(len, pending.values())), "replay") as advance:
        played = (
            map_on_workers(_outcomes, tasks, min(jobs, len(batches)), scheduler) if batches else []
        )
        for (session, arms), outcomes in zip(batches, played, strict=True):
            session.outcomes.update(zip(arms, outcomes, strict=True))
            advance(len(arms))


@cache
def _arm(name: str, /, **settings: Value) -> ArmSpec:
    return with_settings(installed_arm(name), settings)


def _batches(
    pending: Mapping[StoredSession, list[ArmSpec]], jobs: int
) -> list[tuple[StoredSession, list[ArmSpec]]]:
    """Divide the replays into tasks for the workers.

    The replays of one session share much of their work, so they are split only as far as it takes
    to keep every core busy.
    """
    work = {session: session.workload.size * len(arms) for session, arms in pending.items()}
    work_per_job, batches = sum(work.values()) / jobs, []
    # The longest go first, so that no core is left with one of them at the end.
    for session in sorted(work, key=work.__getitem__, reverse=True):
        parts = min(len(pending[session]), ceil(work[session] / work_per_job))
        batches += [(session, pending[session][part::parts]) for part in range(parts)]
    return batches


def _import(session: ReplayableSession) -> StoredSession:
    workload, log = imported(session).shelved(), session.log
    unpriced = [model.name for model in workload.scenario.models.values() if not model.prices]
    cost = sum(sum(session.bill.get(call, ())) for call in log.replies)
    return StoredSession(log.format, workload, ObservedSettings.of(log, workload), cost, unpriced)


def _outcomes(task: tuple[SpooledWorkload, list[ArmSpec]]) -> list[ReplayOutcome]:
    workload, arms = task
    plans = make_plan(Settings(arms=tuple(arm.name for arm in arms)), [workload], arms).trials
    # The trials never share a cache, and one salt lets their first messages be tokenised once.
    salt = {"salt": plans[0].start.salt}
    return [_outcome(replace(plan, start=plan.start.model_copy(update=salt))) for plan in plans]


def _outcome(plan: TrialPlan) -> ReplayOutcome:
    trial = play_in_memory(plan)
    calls, summary = trial.calls, summarise(trial)
    logged = (call for call in calls if call.recorded_cost is not None)
    return ReplayOutcome(
        finished=summary.status == "completed" and not summary.summariser_failed,
        cost=sum(call.cost or 0 for call in calls),
        steps_cost=sum(call.cost or 0 for call in logged),
        steps=summary.steps_completed,
        compactions=sum(call.purpose in ("summary", "compact") for call in calls),
        forgotten=summary.forgotten,
        lost=summary.lost,
        missing_steps=None
        if summary.missing is None
        else sum(bool(call.missing) for call in calls),
        drops_text=bool(summary.dropped or summary.rereads),
    )
