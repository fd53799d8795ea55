"""Sessions imported once, and replayed under many arms, on every core."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from outlast.advice.seen import Seen
from outlast.analysis.summary import summarise
from outlast.display.terminal import progress
from outlast.importer.importing import Replayable, imported
from outlast.ledger.folder import Trial
from outlast.ledger.records import CallRecord
from outlast.providers.price_book import PriceBook
from outlast.runner.caller import RunResources
from outlast.runner.plan import make_plan
from outlast.runner.settings import Settings
from outlast.runner.trial import play
from outlast.runner.workers import on_cores
from outlast.scenario.load import Workload


class Outcome(NamedTuple):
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
    """Its scenario waits in a file, as all of a user's would not fit in memory."""

    agent: str
    path: str
    file: Path
    seen: Seen
    recorded_cost: float
    unpriced: list[str]
    outcomes: dict[str, Outcome] = field(default_factory=dict)


def stored(
    sessions: Iterable[Replayable], prices: Path | None, folder: Path, jobs: int
) -> Iterator[StoredSession]:
    files = ((session, folder / str(number)) for number, session in enumerate(sessions))
    return on_cores(partial(_store, prices=prices), files, jobs)


def replay(wanted: Iterable[tuple[StoredSession, str]], jobs: int) -> None:
    """Fill in the outcomes that are not yet known."""
    todo = {(each.file, arm): each for each, arm in wanted if arm not in each.outcomes}
    sizes = {file: file.stat().st_size for file, _ in todo}
    # The longest go first, so that no core is left with one of them at the end.
    order = sorted(todo, key=lambda task: (-sizes[task[0]], task[0]))
    with progress(len(order), "replay") as advance:
        for task, outcome in zip(order, on_cores(_outcome, order, jobs), strict=True):
            todo[task].outcomes[task[1]] = outcome
            advance(1)
    _loaded.cache_clear()


def _store(task: tuple[Replayable, Path], prices: Path | None) -> StoredSession:
    (session, file), log = task, task[0].log
    workload = Workload(imported(session, PriceBook(prices)).scenario(), str(log.path))
    file.write_bytes(pickle.dumps(workload))
    unpriced = [model.name for model in workload.scenario.models.values() if not model.prices]
    cost = sum(sum(session.bill.get(call, ())) for call in log.replies)
    return StoredSession(log.format, str(log.path), file, Seen.of(log, workload), cost, unpriced)


def _outcome(task: tuple[Path, str]) -> Outcome:
    [plan] = make_plan(Settings(arms=(task[1],)), [_loaded(task[0])]).trials
    calls: list[CallRecord] = []
    end = play(plan, RunResources(lambda entry: calls.append(entry.record), traces=False))
    summary = summarise(Trial(plan.start, calls, end))
    logged = (call for call in calls if call.recorded_cost is not None)
    return Outcome(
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


@lru_cache(maxsize=1)
def _loaded(file: Path) -> Workload:
    workload: Workload = pickle.loads(file.read_bytes())  # written by `_store`, in our own folder
    return workload
