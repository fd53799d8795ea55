"""Draws a repeatable sample of sessions by cost, and estimates totals over all sessions from it.

The method is priority sampling (Duffield, Lund and Thorup, 2007). A session's priority is its cost
divided by a random number between 0 and 1, and the highest priorities are taken. The dearest
sessions are thus always in the sample, and each cheaper one stands for several.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from math import sqrt
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from outlast.bench.analysis.confidence import t_critical_value

SAMPLE_SIZE = 60
_HASH_BYTES = 8
# Guesses are mostly close and now and then far off, which a sample may not show at all. So the
# variance allows for one more draw whose guess is off by this share of its cost.
_UNSEEN_ERROR = 0.25


class Priced(Protocol):
    """A session, as far as sampling needs it."""

    key: str
    recorded_cost: float


S = TypeVar("S", bound=Priced)


class Estimate(NamedTuple):
    """An estimated total. Its 95% interval reaches `margin` to either side."""

    value: float
    margin: float


def priority(session: Priced, seed: int) -> float:
    """Return the session's priority, which no other session and no order of reading affects."""
    hashed = sha256(f"{seed} {session.key}".encode(errors="surrogatepass")).digest()
    uniform = (int.from_bytes(hashed[:_HASH_BYTES]) + 1) / (1 << 8 * _HASH_BYTES)
    return session.recorded_cost / uniform


@dataclass(frozen=True)
class SessionSample(Generic[S]):
    """All of an agent's sessions, and those of them that are replayed."""

    sessions: Sequence[S]
    weights: dict[S, float]
    """How many sessions of its cost each replayed session stands for."""

    @classmethod
    def drawn(cls, sessions: Sequence[S], seed: int | None) -> Self:
        """Draw a sample. It holds every session if there are few, or if there is no seed."""
        if seed is None or len(sessions) <= SAMPLE_SIZE:
            return cls(sessions, dict.fromkeys(sessions, 1.0))
        ranked = sorted(sessions, key=lambda session: -priority(session, seed))
        threshold = priority(ranked[SAMPLE_SIZE], seed)
        weights = {each: max(1.0, threshold / each.recorded_cost) for each in ranked[:SAMPLE_SIZE]}
        return cls(sessions, weights)

    @property
    def is_whole(self) -> bool:
        """Whether every session is replayed, so that totals are exact."""
        return len(self.weights) == len(self.sessions)

    def total(
        self,
        measured: Callable[[S], float],
        *,
        guessed: Callable[[S], float] = lambda _: 0,
        applies: Callable[[S], bool] = lambda _: True,
    ) -> Estimate:
        """Estimate the sum of a figure that is `measured` on the replayed sessions alone.

        `guessed` approximates the figure for any session, so the sample has only to estimate its
        error per dollar of cost. The figure is zero for a session to which it does not apply.
        """
        sessions = [session for session in self.sessions if applies(session)]
        certain = sum(measured(each) for each in sessions if self.weights.get(each) == 1)
        others = [session for session in sessions if self.weights.get(session) != 1]
        drawn = [session for session in others if session in self.weights]
        others_cost = sum(session.recorded_cost for session in others)
        guess = certain + sum(map(guessed, others))
        if len(drawn) <= 1:
            # Nothing shows how these sessions vary, so they may be off by all that they cost.
            return Estimate(guess, others_cost)
        errors = {session: measured(session) - guessed(session) for session in drawn}
        weights = self.weights
        weighted_cost = sum(weights[each] * each.recorded_cost for each in drawn)
        error_per_dollar = sum(weights[each] * errors[each] for each in drawn) / weighted_cost
        residuals = {each: errors[each] - error_per_dollar * each.recorded_cost for each in drawn}
        variance = sum(weights[each] * (weights[each] - 1) * residuals[each] ** 2 for each in drawn)
        variance += (_UNSEEN_ERROR * weighted_cost / len(drawn)) ** 2
        freedom = len(drawn) - 1
        standard_error = others_cost / weighted_cost * sqrt(variance * len(drawn) / freedom)
        margin = t_critical_value(freedom) * standard_error
        return Estimate(guess + error_per_dollar * others_cost, margin)
