"""Bills every session, and keeps on disk the logs of those that may be drawn for a replay."""

import heapq
import pickle
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from outlast.bench.scenario.spool import Spool, SpooledWorkload
from outlast.billing.advise import sampling
from outlast.billing.advise.observed import ObservedSettings
from outlast.billing.advise.outcomes import ReplayArm, ReplayOutcome
from outlast.billing.advise.repricing import Contexts, Repricing, counted_calls, rough_cost
from outlast.errors import InputError
from outlast.llm.providers.price_book import PriceBook
from outlast.logs.importer.importing import ReplayableSession, replayable
from outlast.logs.importer.logged_provider import infer_profiles, served_by
from outlast.logs.importer.parts import in_parts
from outlast.logs.sessions.discovery import LogFinder
from outlast.logs.sessions.period import Period

NO_USAGE = "no usage"


@dataclass(eq=False)
class StoredSession:
    """A billed session, with the outcome of each arm that it has been replayed under."""

    agent: str
    key: str
    """What tells it from other sessions in every run, so that a sample can be repeated."""
    path: str
    ended: float
    recorded_cost: float
    seen: ObservedSettings
    contexts: Contexts
    logs: list[Callable[[], bytes]] = field(default_factory=list)
    """Reads each part of the log, pickled. A session that cannot be drawn has none."""
    workloads: list[SpooledWorkload] = field(default_factory=list)
    """Each part as a scenario, once it has been imported."""
    outcomes: dict[ReplayArm, ReplayOutcome] = field(default_factory=dict)
    _rough_costs: dict[Repricing, float] = field(default_factory=dict)

    def rough_cost(self, change: Repricing) -> float:
        """Return what arithmetic on its token counts says that it would cost under a change."""
        if change not in self._rough_costs:
            self._rough_costs[change] = rough_cost(self.contexts, change)
        return self._rough_costs[change]


class BilledSessions(NamedTuple):
    """The sessions that were found."""

    by_agent: dict[str, list[StoredSession]]
    unpriced: Counter[str]
    """The number of sessions that were left out, by the model that has no price."""


def read_sessions(
    search: LogFinder, period: Period, book: PriceBook, seed: int | None
) -> BilledSessions:
    """Bill the sessions that were active in the period. With no seed, keep every log."""
    found = BilledSessions(defaultdict(list), Counter())
    highest: defaultdict[str, list[float]] = defaultdict(list)
    spool = Spool()
    for session in replayable(search, book):
        if not any(period.holds(call.time) for call in session.log.replies):
            continue
        stored, unpriced_models = _billed(session)
        if unpriced_models or not stored.recorded_cost:
            found.unpriced[(unpriced_models or [NO_USAGE])[0]] += 1
            continue
        try:
            if seed is None or _is_among(highest[stored.agent], sampling.priority(stored, seed)):
                stored.logs = [spool.store(pickle.dumps(part)) for part in in_parts(session)]
        except RecursionError:
            search.skip(session.log.path, "the JSON nests too deeply. Flatten it.")
        else:
            found.by_agent[stored.agent].append(stored)
    if not (found.by_agent or found.unpriced):
        narrowed = InputError("no session was active in this period. Widen --since or --until.")
        raise search.nothing_found() if period == Period() else narrowed
    return found


def _is_among(highest: list[float], priority: float) -> bool:
    """Add a priority to the heap of the highest so far, and return whether it is one of them."""
    heapq.heappush(highest, priority)
    if len(highest) > sampling.SAMPLE_SIZE:
        heapq.heappop(highest)
    return priority >= highest[0]


def _billed(session: ReplayableSession) -> tuple[StoredSession, list[str]]:
    """Return a session without its text, and the names of its models that have no price."""
    log = session.log
    served = served_by(log, session.book)
    profiles = infer_profiles(log, served, session.book)
    first = log.main.replies[0]
    stored = StoredSession(
        agent=log.format,
        key=f"{log.session or log.path} {first.id} {first.time}",
        path=str(log.path),
        ended=max(call.time or 0 for call in log.replies),
        recorded_cost=sum(sum(session.bill.get(call, ())) for call in log.replies),
        seen=ObservedSettings.of(log, profiles[served[first]].context_limit or 0),
        contexts=[counted_calls(transcript, served) for transcript in log.transcripts],
    )
    return stored, [model.name for model in profiles if not model.prices]
