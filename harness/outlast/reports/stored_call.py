"""Finding one call in a run folder, with the one before it."""

from dataclasses import dataclass
from pathlib import Path

from outlast.analysis.run_analysis import find_arm
from outlast.errors import InputError, suggest
from outlast.ledger.folder import TRACE, Run, StoredTrial, read_run, read_trace
from outlast.ledger.records import CallRecord
from outlast.ledger.trace import TracedCall
from outlast.wire.difference import Difference, first_difference
from outlast.wire.messages import Request


@dataclass(frozen=True)
class StoredCall:
    record: CallRecord
    request: Request
    before: TracedCall | None
    """The previous call of its conversation."""
    api: str
    room: int
    """What was added to its output limit as it left."""

    @property
    def difference(self) -> Difference | None:
        return first_difference(self.before.request, self.request) if self.before else None


def find_call(folder: Path, call: int, **wanted: str | int | None) -> StoredCall:
    """`wanted` is the trial's arm, scenario, provider and repeat, as far as they are given."""
    trial = _find_trial(run := read_run(folder), **wanted)
    records = {record.call: record for record in trial.calls}
    if call not in records:
        choice = f"Choose from 1 to {max(records)}." if records else "It made none."
        raise InputError(f"--call {call}: {trial.start.arm} made no such call. {choice}")
    record, found, before = records[call], None, None
    for traced in read_trace(folder, trial.start.key):
        earlier = records.get(traced.call) if traced.call < call else None
        if traced.call == call:
            found = traced
        elif earlier and earlier.sent and earlier.conversation == record.conversation:
            before = traced
    if found is None:
        raise InputError(f"{folder / TRACE}: call {call} is missing. Restore it from a copy.")
    api = run.manifest.providers[trial.start.provider].api if run.manifest.live else "chat"
    return StoredCall(record, found.request, before, api, (found.exchange or {}).get("room", 0))


def _find_trial(run: Run, **wanted: str | int | None) -> StoredTrial:
    trials = run.trials
    for option, value in wanted.items():
        choices = list(dict.fromkeys(str(getattr(trial.start, option)) for trial in trials))
        if value is None:
            continue
        chosen = find_arm(str(value), choices) if option == "arm" else str(value)
        if chosen not in choices:
            raise InputError(
                f"--{option} {value}: not in {run.path}. {suggest(str(value), choices)}"
            )
        trials = [trial for trial in trials if str(getattr(trial.start, option)) == chosen]
    for option in ("arm", "scenario", "provider"):
        if len(left := {getattr(trial.start, option) for trial in trials}) > 1:
            raise InputError(
                f"{run.path} has several {option}s. Add --{option}. {suggest('', left)}"
            )
    if not trials:
        raise InputError(f"{run.path} has no trials. Name another run.")
    return min(trials, key=lambda trial: trial.start.repeat)
