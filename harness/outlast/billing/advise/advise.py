"""Replays each session under other values of its agent's settings, and picks those that save.

Each value is first tried alone. The best values of all settings are then tried together, because
their savings do not add up.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from outlast.bench.analysis.comparison import TIE
from outlast.bench.plugins.arm_spec import ArmSpec
from outlast.bench.runner.workers import shared_pool
from outlast.billing.advise.agent_settings import AGENTS, Setting, Value, Values
from outlast.billing.advise.replays import StoredSession, replay, stored
from outlast.errors import InputError
from outlast.llm.providers.price_book import PriceBook
from outlast.logs.importer.importing import replayable
from outlast.logs.sessions.discovery import LogFinder, SkippedFile
from outlast.logs.sessions.period import Period

# A change is advised only if it saves at least this share of the cost.
MIN_SAVING = TIE
NO_USAGE = "no usage"
_NOTICEABLE_SHARE = 0.005  # A session is helped or hurt if its cost moves by more than this.


@dataclass(frozen=True)
class SettingsEffect:
    """What changing some settings saves and loses, compared with the sessions as they were."""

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
    """A recommended value for one setting, with its present value and its effect."""

    setting: str
    now: Value
    value: Value
    effect: SettingsEffect
    loses: str


@dataclass(frozen=True)
class AgentAdvice:
    """The advice for one agent, with the effect of all of it and of its lossless part."""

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
    """The advice for every agent, and the sessions and files that were left out."""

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
    """Replay the sessions that were active in the period, and return advice for each agent.

    `most_missing` is the largest share of steps that may lack text which the agent quotes.
    """
    book = PriceBook(prices)
    active_sessions = (
        session
        for session in replayable(search, book)
        if any(period.holds(call.time) for call in session.log.replies)
    )
    with shared_pool():
        sessions = list(stored(active_sessions, jobs, scheduler))
        if not sessions:
            narrowed = InputError("no session was active in this period. Widen --since or --until.")
            raise search.nothing_found() if period == Period() else narrowed
        book.warn_of_unused_entries()
        by_agent = defaultdict(list)
        for session in sessions:
            if session.is_priced:
                by_agent[session.agent].append(session)
        agents = _advise_agents(by_agent, most_missing, jobs, scheduler)
    left_out = (session for session in sessions if not session.is_priced)
    return AdviceReport(
        sorted(agents, key=lambda agent: -agent.recorded_cost),
        Counter((session.unpriced or [NO_USAGE])[0] for session in left_out),
        search.skipped,
        prices,
    )


def _advise_agents(
    by_agent: Mapping[str, Sequence[StoredSession]],
    most_missing: float,
    jobs: int,
    scheduler: str | None,
) -> list[AgentAdvice]:
    """Replay each change alone and then the best ones together, and return each agent's advice."""
    singly = []
    for agent, sessions in by_agent.items():
        singly += _replays_for(sessions, *_single_changes(agent))
    replay(singly, jobs, scheduler)

    advice, change_sets, jointly = {}, {}, []
    for agent, sessions in by_agent.items():
        advice[agent] = _best_values(agent, sessions, most_missing)
        change_sets[agent] = _combined_changes(advice[agent])
        jointly += _replays_for(sessions, *change_sets[agent])
    replay(jointly, jobs, scheduler)

    return [
        _agent_advice(sessions, advice[agent], *change_sets[agent])
        for agent, sessions in by_agent.items()
    ]


def _single_changes(agent: str) -> Iterator[Values]:
    """Yield the changes to try: none at all, and then each value of each setting alone."""
    yield {}
    for setting in AGENTS[agent].settings if agent in AGENTS else ():
        yield from ({setting.name: value} for value in setting.values)


def _replays_for(
    sessions: Sequence[StoredSession], *change_sets: Values
) -> list[tuple[StoredSession, ArmSpec]]:
    return [(session, session.arm_with(changes)) for session in sessions for changes in change_sets]


def _best_values(
    agent: str, sessions: Sequence[StoredSession], most_missing: float
) -> list[Advice]:
    """Return the best value of each setting that saves enough, largest saving first."""
    advice = []
    for setting in AGENTS[agent].settings if agent in AGENTS else ():
        effects = ((value, _effect(sessions, {setting.name: value})) for value in setting.values)
        paying = [
            (value, effect)
            for value, effect in effects
            if effect.finishes and effect.share >= MIN_SAVING
        ]
        acceptable = [
            (value, effect) for value, effect in paying if (effect.missing or 0) <= most_missing
        ]
        # Where every value loses too much, the mildest is shown with what it loses.
        candidates = acceptable or paying[:1]
        if candidates:
            # Values are listed mildest first, so this takes the mildest that saves nearly the most.
            threshold = max(effect.share for _, effect in candidates) - MIN_SAVING / 2
            value, effect = next(
                (value, effect) for value, effect in candidates if effect.share > threshold
            )
            now = _current_value(setting, value, sessions)
            advice.append(Advice(setting.name, now, value, effect, setting.loses))
    return sorted(advice, key=lambda change: -change.effect.saving)


def _current_value(setting: Setting, value: Value, sessions: Sequence[StoredSession]) -> Value:
    """Return the present value under which most was spent, in the sessions that would change."""
    spent: defaultdict[Value, float] = defaultdict(float)
    for session in sessions:
        if setting.acts(session.seen, value):
            spent[setting.now(session.seen)] += session.recorded_cost
    return max(spent, key=spent.__getitem__)


def _combined_changes(advice: Sequence[Advice]) -> tuple[Values, Values]:
    """Return all of the advised changes, and those of them that lose nothing."""
    all_changes = {change.setting: change.value for change in advice}
    lossless = {change.setting: change.value for change in advice if change.effect.lossless}
    return all_changes, lossless


def _effect(sessions: Sequence[StoredSession], changes: Values) -> SettingsEffect:
    """Compare the sessions' replays under the changes with their replays under no change."""
    pairs = [
        (session.outcomes[session.arm_with({})], session.outcomes[arm])
        for session, arm in _replays_for(sessions, changes)
    ]
    savings = [
        (before.cost - after.cost, _NOTICEABLE_SHARE * before.cost) for before, after in pairs
    ]
    saving = sum(saved for saved, _ in savings)
    quoting = [after for _, after in pairs if after.missing_steps is not None]
    steps = sum(after.steps for after in quoting)
    lossless = not any(
        after.drops_text > before.drops_text or after.forgotten for before, after in pairs
    )
    missing = sum(after.missing_steps or 0 for after in quoting) / steps if steps else None
    return SettingsEffect(
        saving,
        saving / (sum(before.cost for before, _ in pairs) or 1),
        helps=sum(saved > least for saved, least in savings),
        hurts=sum(saved < -least for saved, least in savings),
        lossless=lossless,
        added_compactions=sum(after.compactions - before.compactions for before, after in pairs),
        forgotten=sum(after.forgotten for _, after in pairs),
        lost=sum(after.lost for _, after in pairs),
        missing=0 if lossless else missing,
        finishes=all(after.finished or not before.finished for before, after in pairs),
    )


def _agent_advice(
    sessions: Sequence[StoredSession], advice: list[Advice], all_changes: Values, lossless: Values
) -> AgentAdvice:
    return AgentAdvice(
        sessions[0].agent,
        len(sessions),
        sum(session.recorded_cost for session in sessions),
        sum(session.outcomes[arm].steps_cost for session, arm in _replays_for(sessions, {})),
        max(sessions, key=lambda session: session.recorded_cost).workload.source,
        advice,
        _effect(sessions, all_changes),
        _effect(sessions, lossless),
    )
