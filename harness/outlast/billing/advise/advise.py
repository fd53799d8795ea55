"""Try each setting on each session, and keep those that pay."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from outlast.bench.analysis.comparison import TIE
from outlast.bench.plugins.arm_spec import ArmSpec
from outlast.bench.runner.workers import one_pool
from outlast.billing.advise.agent_settings import AGENTS, Setting, Value, Values
from outlast.billing.advise.replays import StoredSession, replay, stored
from outlast.errors import InputError
from outlast.llm.providers.price_book import PriceBook
from outlast.logs.importer.importing import replayable
from outlast.logs.sessions.discovery import LogFinder, SkippedFile
from outlast.logs.sessions.period import Period

WORTH = TIE
NO_USAGE = "no usage"
_NOTICEABLE = 0.005  # of a session's cost


@dataclass(frozen=True)
class SettingsEffect:
    """Of some settings, against the sessions as they were."""

    saving: float
    share: float
    helps: int
    hurts: int
    lossless: bool
    added_compactions: int
    forgotten: int
    lost: int
    missing: float | None
    finishes: bool


@dataclass(frozen=True)
class Advice:
    setting: str
    now: Value
    value: Value
    effect: SettingsEffect
    loses: str


@dataclass(frozen=True)
class AgentAdvice:
    agent: str
    sessions: int
    recorded_cost: float
    replayed_cost: float
    dearest_log: str
    advice: list[Advice]
    together: SettingsEffect
    lossless_together: SettingsEffect


@dataclass(frozen=True)
class AdviceReport:
    agents: list[AgentAdvice]
    unpriced: Counter[str]
    """The sessions that were left out, by the model that has no price."""
    skipped: list[SkippedFile]
    prices: Path | None


def advise(
    search: LogFinder,
    period: Period,
    prices: Path | None,
    most_missing: float,
    jobs: int,
    scheduler: str | None,
) -> AdviceReport:
    found = (
        each
        for each in replayable(search, PriceBook(prices))
        if any(period.holds(call.time) for call in each.log.replies)
    )
    with one_pool():
        sessions = list(stored(found, jobs, scheduler))
        if not sessions:
            narrowed = InputError("no session was active in this period. Widen --since or --until.")
            raise search.nothing_found() if period == Period() else narrowed
        by_agent = defaultdict(list)
        for each in sessions:
            if each.recorded_cost and not each.unpriced:
                by_agent[each.agent].append(each)
        every = [each for own in by_agent.values() for each in own]
        singly = (pair for each in every for pair in _runs([each], *_trials(each.agent)))
        replay(singly, jobs, scheduler)
        chosen = {agent: _best(agent, own, most_missing) for agent, own in by_agent.items()}
        sets = {agent: _together(advice) for agent, advice in chosen.items()}
        jointly = (pair for agent, own in by_agent.items() for pair in _runs(own, *sets[agent]))
        replay(jointly, jobs, scheduler)
    agents = [_summed(own, chosen[agent], *sets[agent]) for agent, own in by_agent.items()]
    return AdviceReport(
        sorted(agents, key=lambda each: -each.recorded_cost),
        Counter((each.unpriced or [NO_USAGE])[0] for each in sessions if each not in every),
        search.skipped,
        prices,
    )


def _trials(agent: str) -> Iterator[Values]:
    yield {}
    for knob in AGENTS[agent].knobs if agent in AGENTS else ():
        yield from ({knob.setting: value} for value in knob.values)


def _runs(sessions: Sequence[StoredSession], *sets: Values) -> list[tuple[StoredSession, ArmSpec]]:
    return [(each, each.arm_with(one)) for each in sessions for one in sets]


def _best(agent: str, sessions: Sequence[StoredSession], most_missing: float) -> list[Advice]:
    found = []
    for knob in AGENTS[agent].knobs if agent in AGENTS else ():
        effects = ((value, _effect(sessions, {knob.setting: value})) for value in knob.values)
        paying = [pair for pair in effects if pair[1].finishes and pair[1].share >= WORTH]
        # Where no value is mild enough, the mildest is shown with what it loses.
        mild = [pair for pair in paying if (pair[1].missing or 0) <= most_missing] or paying[:1]
        if mild:
            most = max(effect.share for _, effect in mild)
            value, effect = next(pair for pair in mild if pair[1].share > most - WORTH / 2)
            now = _now(knob, value, sessions)
            found.append(Advice(knob.setting, now, value, effect, knob.loses))
    return sorted(found, key=lambda each: -each.effect.saving)


def _now(knob: Setting, value: Value, sessions: Sequence[StoredSession]) -> Value:
    """Of the sessions that the advice would change, the value under which most was spent."""
    spent: defaultdict[Value, float] = defaultdict(float)
    for each in sessions:
        if knob.acts(each.seen, value):
            spent[knob.now(each.seen)] += each.recorded_cost
    return max(spent, key=spent.__getitem__)


def _together(advice: Sequence[Advice]) -> tuple[Values, Values]:
    lossless = (each for each in advice if each.effect.lossless)
    return {each.setting: each.value for each in advice}, {a.setting: a.value for a in lossless}


def _effect(sessions: Sequence[StoredSession], changes: Values) -> SettingsEffect:
    pairs = [
        (each.outcomes[each.arm_with({})], each.outcomes[arm])
        for each, arm in _runs(sessions, changes)
    ]
    savings = [(was.cost - new.cost, _NOTICEABLE * was.cost) for was, new in pairs]
    saving = sum(each for each, _ in savings)
    quoting = [new for _, new in pairs if new.missing_steps is not None]
    steps = sum(new.steps for new in quoting)
    lossless = not any(new.drops_text > was.drops_text or new.forgotten for was, new in pairs)
    missing = sum(new.missing_steps or 0 for new in quoting) / steps if steps else None
    return SettingsEffect(
        saving,
        saving / (sum(was.cost for was, _ in pairs) or 1),
        helps=sum(each > least for each, least in savings),
        hurts=sum(each < -least for each, least in savings),
        lossless=lossless,
        added_compactions=sum(new.compactions - was.compactions for was, new in pairs),
        forgotten=sum(new.forgotten for _, new in pairs),
        lost=sum(new.lost for _, new in pairs),
        missing=0 if lossless else missing,
        finishes=all(new.finished or not was.finished for was, new in pairs),
    )


def _summed(
    sessions: Sequence[StoredSession], advice: list[Advice], every: Values, lossless: Values
) -> AgentAdvice:
    return AgentAdvice(
        sessions[0].agent,
        len(sessions),
        sum(each.recorded_cost for each in sessions),
        sum(each.outcomes[arm].steps_cost for each, arm in _runs(sessions, {})),
        max(sessions, key=lambda each: each.recorded_cost).workload.source,
        advice,
        _effect(sessions, every),
        _effect(sessions, lossless),
    )
