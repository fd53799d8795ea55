"""Measures what a change of settings saves and loses, from the replays of one agent's sessions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import isclose
from typing import Any, NamedTuple

from outlast.bench.analysis.break_even import BreakEven, break_even
from outlast.billing.advise.agent_settings import AGENTS, Setting, Value, Values
from outlast.billing.advise.outcomes import ReplayArm, ReplayOutcome
from outlast.billing.advise.repricing import Repricing
from outlast.billing.advise.sampling import Estimate, SessionSample
from outlast.billing.advise.sessions import StoredSession
from outlast.logs.importer.logged_provider import CLAUDE_GRACE

GRACES = (0, 2 * CLAUDE_GRACE)
"""The least and the most seconds for which Claude's cache is taken to outlast its lifetime."""
_NOTICEABLE_SHARE = 0.005  # A session is helped or hurt if its cost moves by more than this.
_ROUNDING = 1e-4  # Two replays that send the same prompts differ by less than this share.

Span = tuple[float, float]
Replay = tuple[StoredSession, ReplayArm]


@dataclass(frozen=True)
class SettingsEffect:
    """What changing some settings saves and loses. The field names are keys in JSON and CSV.

    Dollars and shares are for all sessions. Counts are for those that were replayed.
    """

    saving: float
    share: float
    interval: Span | None
    """The 95% interval of the saving, if it comes from a sample."""
    changed_sessions: int
    helps: int
    hurts: int
    lossless: bool
    added_compactions: int
    forgotten: int
    lost: int
    missing: float | None
    """The share of the changed sessions' steps that lack text which the agent quotes."""
    break_even: float | None
    """The share of further steps in the changed sessions that would cancel a lossy saving."""
    break_even_steps: float | None
    """The same as a number of steps in each changed session."""
    finishes: bool

    @property
    def least_share(self) -> float:
        """The share of the cost that is saved at the low end of the interval."""
        if not (self.interval and self.saving):
            return self.share
        return self.share * self.interval[0] / self.saving

    @property
    def least_break_even(self) -> float:
        """The break-even at the low end of the interval, or 0 if nothing is saved there."""
        if not (self.break_even and self.share):
            return 0
        # The changed sessions cost 1 + break_even before the change, and 1 after it.
        before = 1 + self.break_even
        least_saving = self.break_even * self.least_share / self.share
        even = break_even(before - least_saving, before, steps=0)
        return even.share if even else 0


class _Pair(NamedTuple):
    """One session's replays without and with a change."""

    weight: float
    before: ReplayOutcome
    after: ReplayOutcome

    @property
    def saving(self) -> float:
        return self.before.cost - self.after.cost


@dataclass
class SettingsComparison:
    """Compares one agent's sessions under changed settings with the same sessions without them."""

    agent: str
    sample: SessionSample[StoredSession]
    settings: Mapping[str, Setting]
    taken: dict[str, Value] = field(default_factory=dict)
    """Changes that the user has made since some of the sessions. They apply on both sides."""

    def replays(self, *change_sets: Values, larger: bool = False) -> Iterator[Replay]:
        """Yield the replays, with and without each set of changes, of the sessions it affects."""
        for session, changes in product(self.sample.weights, change_sets):
            if self._differs(session, changes):
                yield session, self._arm(session, {})
                yield session, self._arm(session, changes, larger)

    def baseline_replays(self) -> Iterator[Replay]:
        """Yield every session's replays as it was logged, and with the changes already taken."""
        for session in self.sample.weights:
            yield session, self._as_logged._arm(session, {})
            yield session, self._arm(session, {})

    def could_act(self, changes: Values) -> bool:
        """Return whether the changes could make a difference to any session."""
        return any(self._differs(session, changes) for session in self.sample.sessions)

    def replayed_cost(self) -> float:
        """Return the cost of the logged calls in replays of the sessions as they were."""
        logged = self._as_logged
        return self.sample.total(lambda session: logged._outcome(session, {}).steps_cost).value

    @property
    def _as_logged(self) -> "SettingsComparison":
        return SettingsComparison(self.agent, self.sample, self.settings)

    def effect(self, changes: Values) -> SettingsEffect:
        """Return the effect of the changes, whose replays must have been played."""
        saving, margin = self.saving(changes)
        cost = self.sample.total(lambda session: self._outcome(session, {}).cost).value
        pairs = [
            _Pair(weight, self._outcome(session, {}), self._outcome(session, changes))
            for session, weight in self.sample.weights.items()
        ]
        changed = [p for p in pairs if not isclose(p.before.cost, p.after.cost, rel_tol=_ROUNDING)]
        lossless = not any(self.settings[name].loses for name in changes)
        even = None if lossless else _break_even(changed)
        return SettingsEffect(
            saving=saving,
            share=saving / (cost or 1),
            interval=None if self.sample.is_whole else (saving - margin, saving + margin),
            changed_sessions=len(changed),
            helps=sum(pair.saving > _NOTICEABLE_SHARE * pair.before.cost for pair in pairs),
            hurts=sum(pair.saving < -_NOTICEABLE_SHARE * pair.before.cost for pair in pairs),
            lossless=lossless,
            added_compactions=sum(p.after.compactions - p.before.compactions for p in changed),
            forgotten=sum(max(0, p.after.forgotten - p.before.forgotten) for p in changed),
            lost=sum(pair.after.lost for pair in changed),
            missing=0 if lossless else _missing(changed),
            break_even=even.share if even else None,
            break_even_steps=even.steps if even else None,
            finishes=all(p.after.unfinished_parts <= p.before.unfinished_parts for p in pairs),
        )

    def saving_range(self, changes: Values) -> Span | None:
        """Return the least and the most that the changes save under other assumptions.

        These are the grace on a lifetime and the size after a compaction. The result is None if
        neither matters. The replays with larger summaries must have been played.
        """
        saving = self.saving(changes).value
        larger = self.saving(changes, larger=True).value
        usual = self.rough_saving(changes)
        shifts = [self.rough_saving(changes, grace) - usual for grace in GRACES]
        low, high = min(saving, larger) + min(0, *shifts), max(saving, larger) + max(0, *shifts)
        return None if isclose(low, high) else (low, high)

    def saving(self, changes: Values, larger: bool = False) -> Estimate:
        """Return the dollars that the changes save, optionally with larger summaries."""

        def measured(session: StoredSession) -> float:
            after = self._outcome(session, changes, larger)
            if larger and after.unfinished_parts:
                after = self._outcome(session, changes)  # A replay that stops early saves nothing.
            return self._outcome(session, {}).cost - after.cost

        return self.sample.total(
            measured,
            guessed=lambda session: self._rough_saving([session], changes, CLAUDE_GRACE),
            applies=lambda session: self._differs(session, changes),
        )

    def rough_saving(self, changes: Values, grace: float = CLAUDE_GRACE) -> float:
        """Return the dollars that the changes save by arithmetic on token counts alone."""
        return self._rough_saving(self.sample.sessions, changes, grace)

    def _rough_saving(
        self, sessions: Sequence[StoredSession], changes: Values, grace: float
    ) -> float:
        def cost(session: StoredSession, changes: Values) -> float:
            fields: dict[str, Any] = {}
            for setting, value in self._acting(session, changes):
                fields |= setting.repriced(session.seen, value)
            return session.rough_cost(Repricing(**fields, grace=grace))

        differing = (session for session in sessions if self._differs(session, changes))
        return sum(cost(session, {}) - cost(session, changes) for session in differing)

    def _outcome(
        self, session: StoredSession, changes: Values, larger: bool = False
    ) -> ReplayOutcome:
        return session.outcomes[self._arm(session, changes, larger)]

    def _differs(self, session: StoredSession, changes: Values) -> bool:
        return self._arm(session, changes) != self._arm(session, {})

    def _acting(self, session: StoredSession, changes: Values) -> list[tuple[Setting, Value]]:
        """Return those of the taken and the new changes that could affect this session."""
        values = {**self.taken, **changes}
        return [
            (setting, values[name])
            for name, setting in self.settings.items()
            if name in values and setting.acts(session.seen, values[name])
        ]

    def _arm(self, session: StoredSession, changes: Values, larger: bool = False) -> ReplayArm:
        """Return the arm that replays a session with these changes, and all else as it was."""
        acting = self._acting(session, changes)
        values: dict[str, Value] = {"cacheWarming": "idle"} if self._pings(session) else {}
        for setting, value in acting:
            values |= {**setting.needs, setting.arm_setting or setting.name: value}
        if not values:
            return ReplayArm()
        compacts = any(setting.threshold and setting.name in changes for setting, _ in acting)
        settings = {**AGENTS[self.agent].idle, **values}
        return ReplayArm(self.agent, tuple(settings.items()), larger and compacts)

    def _pings(self, session: StoredSession) -> bool:
        return self.agent == "pi" and session.seen.pings


def _missing(changed: Sequence[_Pair]) -> float | None:
    audited = sum(pair.weight * pair.after.audited_steps for pair in changed)
    missing = sum(pair.weight * pair.after.missing_steps for pair in changed)
    return missing / audited if audited else None


def _break_even(changed: Sequence[_Pair]) -> BreakEven | None:
    """Return the break-even of the changed sessions, with its steps as a mean for each session."""
    sessions = sum(pair.weight for pair in changed)
    return break_even(
        sum(pair.weight * pair.after.cost for pair in changed),
        sum(pair.weight * pair.before.cost for pair in changed),
        sum(pair.weight * pair.after.steps for pair in changed) / (sessions or 1),
    )
