"""Lets the arms of a run share the answers to a spot check's controls.

A control has the whole history, so at a given step it is the same request for every arm. Each arm
is still compared with an answer that does not depend on its own, so its interval is unaffected.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable

from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.records import TrialKey
from outlast.bench.ledger.spot_check import JudgedAnswer

_ControlKey = tuple[TrialKey, int]


class SharedControls:
    """The controls' answers so far, starting from those of `recorded` trials. Threads share it."""

    def __init__(self, recorded: Iterable[StoredTrial] = ()) -> None:
        self._answers: dict[_ControlKey, JudgedAnswer] = {
            _key(call.key, call.step): asked.answer
            for trial in recorded
            for call in trial.calls
            if (asked := call.spot_check) and asked.role == "control" and asked.answer
        }
        self._locks: defaultdict[_ControlKey, threading.Lock] = defaultdict(threading.Lock)

    def answer(
        self, trial: TrialKey, step: int, ask: Callable[[], JudgedAnswer | None], *, must_ask: bool
    ) -> JudgedAnswer | None:
        """Return the control's answer at a step, for which `ask` is called unless it is known."""
        key = _key(trial, step)
        with self._locks[key]:
            if must_ask or key not in self._answers:
                if (answer := ask()) is None:
                    return None
                self._answers[key] = answer
            return self._answers[key]


def _key(trial: TrialKey, step: int) -> _ControlKey:
    return trial._replace(arm=""), step
