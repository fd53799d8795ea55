"""The calls that a trial made before. Resume and replay both answer from them."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.records import CallRecord
from outlast.bench.ledger.request_log import TracedCall
from outlast.bench.runner.changes import arm_change
from outlast.errors import CheckFailed, InputError, OutlastError
from outlast.io.write.figures import listed
from outlast.llm.prompt.difference import common_prefix, excerpts
from outlast.llm.prompt.messages import Request, compact_json, shared_length

RecordedCall = TracedCall | CallRecord
"""A recorded call. If the trace lost its line, the bill is enough not to pay for it again."""


class Outdated(InputError):
    """A trial cannot be resumed, as its built-in arm has changed. The others still can."""


@dataclass
class ReplaySource:
    folder: Path
    trial: StoredTrial
    traced: Iterable[TracedCall]
    resuming: bool
    """A resume goes on where the recording ends. A replay fails there."""
    our_changes: list[str] = field(default_factory=list)
    """What Outlast has changed since, which would explain a difference."""
    last_number: int = 0
    _unread: Iterator[RecordedCall] = field(init=False)
    _read: defaultdict[str, deque[RecordedCall]] = field(default_factory=lambda: defaultdict(deque))
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        calls, end = self.trial.calls, self.trial.end
        self.billed = {call.call: call for call in calls}
        """The calls that usage.jsonl has, by number. A killed run may have traced one more."""
        # A resume tries a failed call again, so only the failures that ended the trial stand.
        self._retried = {call.call for call in calls if call.status == "error"}
        if end and end.status == "error" and not self.resuming:
            self._retried -= set({call.conversation: call.call for call in calls}.values())
        self._unread = self._in_order(deque(calls if self.resuming else ()))

    def _in_order(self, billed: deque[CallRecord]) -> Iterator[RecordedCall]:
        for traced in self.traced:
            while billed and billed[0].call <= traced.call:
                if (record := billed.popleft()).call < traced.call:
                    yield record
            yield traced
        yield from billed

    def take(self, conversation: str, request: Request) -> RecordedCall | None:
        """The conversation's next recorded call, which must have sent `request`."""
        with self._lock:
            while not self._read[conversation] and self._read_one():
                pass
            traced = self._read[conversation].popleft() if self._read[conversation] else None
        if isinstance(traced, TracedCall) and (difference := _difference(traced.request, request)):
            raise self.mismatch(f"call {traced.call} differs from the recording {difference}")
        return traced

    def has_more(self) -> bool:
        while not any(self._read.values()) and self._read_one():
            pass
        return any(self._read.values())

    def check_used_up(self) -> None:
        while self._read_one():
            pass
        if left := [traced.call for queue in self._read.values() for traced in queue]:
            raise self.mismatch(f"call {min(left)} is in the recording, but was not made")

    def mismatch(self, problem: str) -> OutlastError:
        where = f"{self.folder}: {self.trial.start.key}: {problem}"
        if self.our_changes:
            why = f"Outlast has changed {listed(self.our_changes)} since this run was made."
            fix = "`outlast report` still reads it; to compare with today's, start a new run."
            arm_alone = self.our_changes == [arm_change(self.trial.start)]
            kind = CheckFailed if not self.resuming else Outdated if arm_alone else InputError
            return kind(f"{where}\n{why} {fix}")
        if self.resuming:
            return InputError(f"{where}\nSomething changed since the run began. Start a new one.")
        return CheckFailed(f"{where}\nIf the change is meant, record the run again.")

    def _read_one(self) -> bool:
        if traced := next(self._unread, None):
            self.last_number = max(self.last_number, traced.call)
            if traced.call not in self._retried:
                self._read[traced.conversation].append(traced)
        return traced is not None


def _difference(then: Request, now: Request) -> str | None:
    index = shared_length(then.messages, now.messages)
    if then.tools is not now.tools:
        return _excerpts("in the tools", *(r.tools.body if r.tools else None for r in (then, now)))
    if index < max(len(then.messages), len(now.messages)):
        pair = [r.messages[index].body if index < len(r.messages) else None for r in (then, now)]
        return _excerpts(f"in message {index}", *pair)
    for key in {**then.params, **now.params}:
        if then.params.get(key) != now.params.get(key):
            return _excerpts(f"in `{key}`", then.params.get(key), now.params.get(key))
    return None


def _excerpts(where: str, *values: object) -> str:
    old, new = ("" if value is None else compact_json(value) for value in values)
    at, (then, now) = common_prefix(old, new), excerpts(old, new)
    return f"{where}, at character {at}:\n  recorded: {then}\n  now:      {now}"
