"""Chooses the settings to advise for each agent.

Each value of each setting is first replayed alone. The chosen values are then replayed together,
because their savings do not add up.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Literal, NamedTuple

from outlast.bench.analysis.comparison import TIE
from outlast.billing.advise.agent_settings import AGENTS, Setting, Value, Values
from outlast.billing.advise.configuration import PresentValue, configured_values
from outlast.billing.advise.effects import SettingsComparison, SettingsEffect, Span
from outlast.billing.advise.present_values import (
    inferred_value,
    is_worth_trying,
    models_by_cost,
    newest_version,
    version_numbers,
)
from outlast.billing.advise.replays import Replayer
from outlast.billing.advise.sampling import SessionSample
from outlast.billing.advise.sessions import StoredSession, read_sessions
from outlast.llm.providers.price_book import PriceBook
from outlast.logs.sessions.discovery import LogFinder, SkippedFile
from outlast.logs.sessions.period import Period
from outlast.parallel.workers import shared_pool

MIN_SAVING = TIE
"""A change is advised only if it saves at least this share of the cost."""
MIN_BREAK_EVEN = 0.1
"""A lossy change is advised only if its saving survives this share of further steps."""
SHARE_OF_BEST = 0.8
"""The mildest value is advised that has this share of the best value's saving."""

Objection = Literal[
    "does_not_finish", "saves_too_little", "unsure", "missing_too_much", "break_even_too_low"
]


class TriedValue(NamedTuple):
    """One value of a setting, with its effect and the reason not to advise it, if there is one."""

    value: Value
    effect: SettingsEffect
    objection: Objection | None


@dataclass
class TriedSetting:
    """One setting, with its present value, the values tried and the one that is advised."""

    setting: Setting
    now: PresentValue
    options: list[TriedValue]
    advised: TriedValue | None
    is_chosen: bool
    """Whether the user has set the present value, as a file or a change in the logs shows."""
    needs_version: str | None
    """The version to update the agent to, if the logs are all from before the setting."""
    range: Span | None = None

    @property
    def already_set(self) -> bool:
        """Whether the user has set a value, and no other is advised."""
        return self.is_chosen and not self.advised


class SettingsPlan(NamedTuple):
    """Settings to change together, with their effect."""

    settings: Values
    effect: SettingsEffect
    range: Span | None


@dataclass(frozen=True)
class AgentAdvice:
    """The advice for one agent, with the effect of all of it and of its lossless part."""

    agent: str
    version: str
    sessions: int
    replayed_sessions: int
    recorded_cost: float
    replayed_cost: float
    dearest_log: str
    tried: list[TriedSetting]
    together: SettingsPlan
    lossless_together: SettingsPlan

    @property
    def advice(self) -> list[tuple[TriedSetting, TriedValue]]:
        """The settings to change, each with its new value, largest saving first."""
        advice = [(tried, tried.advised) for tried in self.tried if tried.advised]
        return sorted(advice, key=lambda pair: -pair[1].effect.saving)

    @property
    def is_sampled(self) -> bool:
        return self.replayed_sessions < self.sessions


@dataclass(frozen=True)
class AdviceReport:
    """The advice for every agent, and the sessions and files that were left out."""

    agents: list[AgentAdvice]
    unpriced: Counter[str]
    """The sessions that were left out, by the model that has no price."""
    skipped: list[SkippedFile]
    prices: Path | None
    most_missing: float


def advise(
    search: LogFinder,
    period: Period,
    prices: Path | None,
    most_missing: float,
    seed: int | None,
    replayer: Replayer,
) -> AdviceReport:
    """Replay the sessions that were active in the period, and return advice for each agent.

    `most_missing` is the largest share of steps that may lack text which the agent quotes. With no
    `seed`, every session is replayed.
    """
    book = PriceBook(prices)
    found = read_sessions(search, period, book, seed)
    book.warn_of_unused_entries()
    # Logs that the user names may be someone else's, so this machine's settings say nothing.
    adviser = Adviser(replayer, most_missing, reads_configuration=not search.paths)
    with shared_pool():
        agents = [
            adviser.advise(agent, SessionSample.drawn(sessions, seed))
            for agent, sessions in found.by_agent.items()
        ]
    agents.sort(key=lambda agent: -agent.recorded_cost)
    return AdviceReport(agents, found.unpriced, search.skipped, prices, most_missing)


@dataclass(frozen=True)
class Adviser:
    """Tries an agent's settings on a sample of its sessions, and chooses among their values."""

    replayer: Replayer
    most_missing: float
    reads_configuration: bool = False

    def advise(self, agent: str, sample: SessionSample[StoredSession]) -> AgentAdvice:
        """Return the advice for one agent."""
        sessions = sample.sessions
        settings = AGENTS[agent].settings_for(models_by_cost(sessions)) if agent in AGENTS else []
        comparison = SettingsComparison(agent, sample, {each.name: each for each in settings})
        present = self._present_values(agent, settings, sessions)
        comparison.taken = self._taken_changes(comparison, present)
        version = newest_version(sessions)
        tried = self._try_alone(comparison, present, version)
        together, lossless_together = self._try_together(comparison, tried)
        return AgentAdvice(
            agent,
            version,
            sessions=len(sessions),
            replayed_sessions=len(sample.weights),
            recorded_cost=sum(session.recorded_cost for session in sessions),
            replayed_cost=comparison.replayed_cost(),
            dearest_log=max(sessions, key=lambda session: session.recorded_cost).path,
            tried=tried,
            together=together,
            lossless_together=lossless_together,
        )

    def _present_values(
        self, agent: str, settings: Sequence[Setting], sessions: Sequence[StoredSession]
    ) -> dict[str, PresentValue]:
        present = {each.name: PresentValue(inferred_value(each, sessions)) for each in settings}
        if settings and self.reads_configuration:
            present |= configured_values(AGENTS[agent], settings)
        return present

    def _taken_changes(
        self, comparison: SettingsComparison, present: Mapping[str, PresentValue]
    ) -> dict[str, Value]:
        """Return the present values that earlier sessions lacked, to apply to those too.

        Their saving is then not promised a second time. A value that is only inferred is applied
        only if it saves, so that a wrong guess cannot make the advice look better.
        """
        sessions = comparison.sample.sessions
        least = MIN_SAVING * sum(session.recorded_cost for session in sessions)
        taken: dict[str, Value] = {}
        inferred = []
        for name, (value, source, _) in present.items():
            setting = comparison.settings[name]
            change = {name: max(value, setting.least) if type(value) is int else value}
            earlier = {setting.now(session.seen) for session in sessions}
            if value is None or earlier == {value} or not comparison.could_act(change):
                continue
            if source:
                taken |= change
            # Arithmetic gets a lifetime's saving to within half a point, which spares a replay.
            elif not setting.is_lifetime or comparison.rough_saving(change) >= least / 2:
                inferred.append(change)
        self.replayer.replay(comparison.replays(*inferred))
        for change in inferred:
            if comparison.saving(change).value >= least:
                taken |= change
        return taken

    def _try_alone(
        self, comparison: SettingsComparison, present: Mapping[str, PresentValue], version: str
    ) -> list[TriedSetting]:
        """Replay each value that could make a difference, and choose one for each setting."""
        values = {
            name: [
                value
                for value in setting.values
                if is_worth_trying(setting, present[name].value, value)
                and comparison.could_act({name: value})
            ]
            for name, setting in comparison.settings.items()
        }
        alone = [{name: value} for name in values for value in values[name]]
        self.replayer.replay([*comparison.baseline_replays(), *comparison.replays(*alone)])
        tried = []
        for name, setting in comparison.settings.items():
            effects = [(value, comparison.effect({name: value})) for value in values[name]]
            options = [TriedValue(value, each, self._objection(each)) for value, each in effects]
            is_too_old = version and version_numbers(version) < version_numbers(setting.since)
            tried.append(
                TriedSetting(
                    setting,
                    present[name],
                    options,
                    advised=mildest_good_value(options),
                    is_chosen=bool(present[name].source) or name in comparison.taken,
                    needs_version=setting.since if is_too_old else None,
                )
            )
        return tried

    def _objection(self, effect: SettingsEffect) -> Objection | None:
        if not effect.finishes:
            return "does_not_finish"
        if effect.share < MIN_SAVING:
            return "saves_too_little"
        if effect.least_share < MIN_SAVING or not effect.changed_sessions:
            return "unsure"
        if (effect.missing or 0) > self.most_missing:
            return "missing_too_much"
        if not effect.lossless and (effect.break_even or 0) <= MIN_BREAK_EVEN:
            return "break_even_too_low"
        if not effect.lossless and effect.least_break_even <= MIN_BREAK_EVEN:
            return "unsure"
        return None

    def _try_together(
        self, comparison: SettingsComparison, tried: Sequence[TriedSetting]
    ) -> tuple[SettingsPlan, SettingsPlan]:
        """Return the plans with and without loss, and withdraw the advice that is in neither."""
        chosen = {each.setting.name: each.advised.value for each in tried if each.advised}
        harmless = {name: chosen[name] for name in chosen if not comparison.settings[name].loses}
        lossless = self._best_combination(comparison, harmless, rival={})
        everything = self._best_combination(comparison, chosen, rival=lossless)
        alone = {name: {name: chosen[name]} for name in {**lossless, **everything}}
        self.replayer.replay(comparison.replays(everything, *alone.values(), larger=True))
        for each in tried:
            if each.setting.name in alone:
                each.range = comparison.saving_range(alone[each.setting.name])
            else:
                each.advised = None

        def plan(changes: Values) -> SettingsPlan:
            return SettingsPlan(
                changes, comparison.effect(changes), comparison.saving_range(changes)
            )

        return plan(everything), plan(lossless)

    def _best_combination(
        self, comparison: SettingsComparison, changes: Values, rival: Values
    ) -> Values:
        """Return all the changes, unless one alone or the rival saves more. Then, the best set."""

        def worth(candidate: Values) -> tuple[bool, float]:
            effect = comparison.effect(candidate)
            return effect.finishes, effect.saving

        self.replayer.replay(comparison.replays(changes))
        alone = [{name: value} for name, value in changes.items()]
        if all(worth(changes) >= worth(other) for other in [*alone, rival]):
            return changes
        sizes = range(1, len(changes))
        subsets = [dict(each) for size in sizes for each in combinations(changes.items(), size)]
        self.replayer.replay(comparison.replays(*subsets))
        return max(subsets, key=worth)


def mildest_good_value(options: Sequence[TriedValue]) -> TriedValue | None:
    """Return the first option that has most of the best saving, of those with no objection."""
    allowed = [option for option in options if not option.objection]
    best = max((option.effect.saving for option in allowed), default=0)
    return next((each for each in allowed if each.effect.saving >= SHARE_OF_BEST * best), None)
