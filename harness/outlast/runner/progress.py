"""A progress bar, on a terminal, once a run has proved to be long."""

import sys
import time
from contextlib import ExitStack
from typing import Any

import click

from outlast.ledger.records import TrialKey

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.1


class Progress(ExitStack):
    def __init__(self, turns: dict[TrialKey, int]) -> None:
        super().__init__()
        self._left, self._total = turns, sum(turns.values())
        self._undrawn = 0
        self._due = time.monotonic() + _QUIET_SECONDS
        self._bar: Any = None

    def turn_done(self, trial: TrialKey) -> None:
        self._advance(trial, 1)

    def trial_done(self, trial: TrialKey) -> None:
        self._advance(trial, self._left[trial])

    def _advance(self, trial: TrialKey, turns: int) -> None:
        self._left[trial] -= turns
        self._undrawn += turns
        if time.monotonic() >= self._due and sys.stderr.isatty():
            if self._bar is None:
                bar: Any = click.progressbar(length=self._total, label="Turns", file=sys.stderr)
                self._bar = self.enter_context(bar)
                self.callback(self._draw)
            self._draw()

    def _draw(self) -> None:
        self._bar.update(self._undrawn)
        self._undrawn, self._due = 0, time.monotonic() + _REDRAW_SECONDS
