"""Reads the calls that a trial made in an earlier run, for a replay or a resume.

The trace is read only as far as needed. Concurrent conversations may call in another order this
time, so each conversation has its own queue of recorded calls.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.records import CallRecord
from outlast.bench.ledger.request_log import TracedCall
from outlast.bench.runner.stored_runs.changes import arm_change
from outlast.errors import CheckFailed, InputError, OutlastError
from outlast.io.write.formatting import listed
from outlast.llm.prompt.difference_text import DifferenceText
from outlast.llm.prompt.messages import Request, shared_length

RecordedCall = TracedCall | CallRecord
"""A recorded call. If the trace lacks it, its ledger line is enough to avoid paying again."""
_OLDER_METHOD = (
    "Outlast has changed how it sends summary calls, re-fetches and the last pings since this run "
    "was made, which may be the cause. `outlast report` still reads it."
)


class Outdated(InputError):
    """A trial cannot be resumed, as its built-in arm has changed. The other trials still can."""


@dataclass
class ReplaySource:
    """Hands out one trial's recorded calls, and checks that the same requests are made again."""

    folder: Path
    trial: StoredTrial
    traced: Iterable[TracedCall]
    resuming: bool
    """A resume goes on where the recording ends. A replay fails there."""
    changes_in_outlast: list[str] = field(default_factory=list)
    """What Outlast has changed since the recording was made, which would explain a difference."""
    has_older_method: bool = False
    """Whether an earlier revision of Outlast, which measured differently, made the recording."""
    last_number: int = 0
    """The highest call number that has been read so far."""

    def __post_init__(self) -> None:
        calls, end = self.trial.calls, self.trial.end
        self.ledger_lines = {line.call: line for line in calls}
        """The calls that usage.jsonl has, by number. A killed run may have traced one more."""
        # A resume tries a failed call again, so a replay meets only the failures that ended the
        # trial. Each of those is the last call of its conversation.
        self._skipped = {line.call for line in calls if line.status == "error"}
        if end and end.status == "error" and not self.resuming:
            last_calls = {line.conversation: line.call for line in calls}
            self._skipped -= set(last_calls.values())
        self._unread = self._trace_with_gaps_filled(deque(calls if self.resuming else ()))
        self._queues: defaultdict[str, deque[RecordedCall]] = defaultdict(deque)
        self._lock = threading.Lock()

    def take(self, conversation: str, request: Request) -> RecordedCall | None:
        """Return the conversation's next recorded call, if any. It must have sent `request`."""
        with self._lock:
            queue = self._queues[conversation]
            while not queue and self._read_next():
                pass
            recorded = queue.popleft() if queue else None
        if isinstance(recorded, TracedCall):
            difference = _describe_difference(recorded.request, request)
            if difference:
                raise self.mismatch(f"call {recorded.call} differs from the recording {difference}")
        return recorded

    def has_call(self, conversation: str) -> bool:
        """Return whether the conversation has a recorded call that has yet to be taken."""
        with self._lock:
            while not self._queues[conversation] and self._read_next():
                pass
            return bool(self._queues[conversation])

    def has_more(self) -> bool:
        """Return whether any recorded call has yet to be taken."""
        while not any(self._queues.values()) and self._read_next():
            pass
        return any(self._queues.values())

    def check_used_up(self) -> None:
        """Raise an error if the trial has ended without making one of the recorded calls."""
        while self._read_next():
            pass
        if unused := [recorded.call for queue in self._queues.values() for recorded in queue]:
            raise self.mismatch(f"call {min(unused)} is in the recording, but was not made")

    def mismatch(self, problem: str) -> OutlastError:
        """Return the error for a trial that departs from its recording, with the likely fix."""
        where = f"{self.folder}: {self.trial.start.key}: {problem}"
        if not self.changes_in_outlast:
            if self.has_older_method:
                where += f"\n{_OLDER_METHOD}"
            if self.resuming:
                advice = "Something changed since the run began. Start a new one."
                return InputError(f"{where}\n{advice}")
            return CheckFailed(f"{where}\nIf you intended this change, record the run again.")
        message = (
            f"{where}\nOutlast has changed {listed(self.changes_in_outlast)} since this run was "
            "made. `outlast report` still reads it; to compare with today's, start a new run."
        )
        if not self.resuming:
            return CheckFailed(message)
        only_the_arm_changed = self.changes_in_outlast == [arm_change(self.trial.start)]
        return Outdated(message) if only_the_arm_changed else InputError(message)

    def _trace_with_gaps_filled(self, lines: deque[CallRecord]) -> Iterator[RecordedCall]:
        """Yield the traced calls in order, with one of `lines` for each that the trace lacks."""
        for traced in self.traced:
            while lines and lines[0].call <= traced.call:
                line = lines.popleft()
                if line.call < traced.call:
                    yield line
            yield traced
        yield from lines

    def _read_next(self) -> bool:
        """Queue the next recorded call, and return whether there was one."""
        recorded = next(self._unread, None)
        if recorded is None:
            return False
        self.last_number = max(self.last_number, recorded.call)
        if recorded.call not in self._skipped:
            self._queues[recorded.conversation].append(recorded)
        return True


def _describe_difference(recorded: Request, new: Request) -> str | None:
    """Return where and how two requests differ, or None if they are the very same.

    This is stricter than `first_difference`, which ignores all that leaves a cache intact, such
    as an appended message, a moved cache marker or another output limit.
    """
    pair = (recorded, new)
    if recorded.tools is not new.tools:
        return _describe("in the tools", *(r.tools.body if r.tools else None for r in pair))
    index = shared_length(recorded.messages, new.messages)
    if index < max(len(recorded.messages), len(new.messages)):
        bodies = (r.messages[index].body if index < len(r.messages) else None for r in pair)
        return _describe(f"in message {index}", *bodies)
    for name in {**recorded.params, **new.params}:
        if recorded.params.get(name) != new.params.get(name):
            return _describe(f"in `{name}`", recorded.params.get(name), new.params.get(name))
    return None


def _describe(place: str, recorded: object, new: object) -> str:
    text = DifferenceText.of_json(recorded, new)
    before, after = text.excerpts()
    return f"{place}, at character {text.position}:\n  recorded: {before}\n  now:      {after}"
