"""Sessions imported once, and replayed under many arms, on every core."""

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
from outlast.bench.runner.workers import after_the_first, on_cores
from outlast.bench.scenario.spool import Spool, SpooledWorkload
from outlast.billing.advise.agent_settings import AGENTS, ObservedSettings, Value, Values
from outlast.io.write.terminal import progress
from outlast.logs.importer.importing import ReplayableSession, imported


class ReplayOutcome(NamedTuple):
    """Of one session under one arm."""

    finished: bool
    cost: float
    """With the calls that write summaries, the log's own too."""
    steps_cost: float
    """Of the calls that the log has."""
    steps: int
    compactions: int
    forgotten: int
    lost: int
    missing_steps: int | None
    drops_text: bool


@dataclass(eq=False)
class StoredSession:
    agent: str
    workload: SpooledWorkload
    seen: ObservedSettings
    recorded_cost: float
    unpriced: list[str]
    outcomes: dict[ArmSpec, ReplayOutcome] = field(default_factory=dict)

    def arm_with(self, changes: Values) -> ArmSpec:
        """The arm that replays this session with these settings changed, and all else as it was."""
        agent = AGENTS.get(self.agent)
        acting: dict[str, Value] = {}
        for knob in agent.knobs if agent else ():
            if knob.setting in changes and knob.acts(self.seen, changes[knob.setting]):
                acting |= {**knob.needs, knob.setting: changes[knob.setting]}
        if self.seen.pings and self.agent == "pi":
            acting.setdefault("cacheWarming", "idle")
        if not (agent and acting):
            return _arm("prefix")
        return _arm(self.agent, **{**agent.idle, **acting})


def stored(
    sessions: Iterator[ReplayableSession], jobs: int, scheduler: str | None
) -> Iterator[StoredSession]:
    shelf = Spool()
    for each in after_the_first(_import, sessions, jobs, scheduler):
        each.workload = shelf.put(each.workload)
        yield each


def replay(
    wanted: Iterable[tuple[StoredSession, ArmSpec]], jobs: int, scheduler: str | None
) -> None:
    """Fill in the outcomes that are not yet known."""
    todo: defaultdict[StoredSession, list[ArmSpec]] = defaultdict(list)
    for session, arm in dict.fromkeys(wanted):
        if arm not in session.outcomes:
            todo[session].append(arm)
    batches = _batches(todo, jobs)
    tasks = ((session.workload, arms) for session, arms in batches)
    with progress(sum(map(len, todo.values())), "replay") as advance:
        played = on_cores(_outcomes, tasks, min(jobs, len(batches)), scheduler) if batches else []
        for (session, arms), outcomes in zip(batches, played, strict=True):
            session.outcomes.update(zip(arms, outcomes, strict=True))
            advance(len(arms))


@cache
def _arm(name: str, /, **settings: Value) -> ArmSpec:
    return with_settings(installed_arm(name), settings)


def _batches(
    todo: Mapping[StoredSession, list[ArmSpec]], jobs: int
) -> list[tuple[StoredSession, list[ArmSpec]]]:
    """A session's arms share much of their work, so they are split only to keep every core busy."""
    work = {session: session.workload.size * len(arms) for session, arms in todo.items()}
    share, batches = sum(work.values()) / jobs, []
    # The longest go first, so that no core is left with one of them at the end.
    for session in sorted(work, key=work.__getitem__, reverse=True):
        parts = min(len(todo[session]), ceil(work[session] / share))
        batches += [(session, todo[session][part::parts]) for part in range(parts)]
    return batches


def _import(session: ReplayableSession) -> StoredSession:
    workload, log = imported(session).shelved(), session.log
    unpriced = [model.name for model in workload.scenario.models.values() if not model.prices]
    cost = sum(sum(session.bill.get(call, ())) for call in log.replies)
    return StoredSession(log.format, workload, ObservedSettings.of(log, workload), cost, unpriced)


def _outcomes(task: tuple[SpooledWorkload, list[ArmSpec]]) -> list[ReplayOutcome]:
    workload, arms = task
    plans = make_plan(Settings(arms=tuple(arm.name for arm in arms)), [workload], arms).trials
    # They share no cache in any case. With one salt, their opening is tokenised once.
    salt = {"salt": plans[0].start.salt}
    return [_outcome(replace(plan, start=plan.start.model_copy(update=salt))) for plan in plans]


def _outcome(plan: TrialPlan) -> ReplayOutcome:
    trial = play_in_memory(plan)
    calls, summary = trial.calls, summarise(trial)
    logged = (call for call in calls if call.recorded_cost is not None)
    return ReplayOutcome(
        summary.status == "completed" and not summary.summariser_failed,
        sum(call.cost or 0 for call in calls),
        sum(call.cost or 0 for call in logged),
        summary.steps_completed,
        sum(call.purpose in ("summary", "compact") for call in calls),
        summary.forgotten,
        summary.lost,
        None if summary.missing is None else sum(bool(call.missing) for call in calls),
        bool(summary.dropped or summary.rereads),
    )
