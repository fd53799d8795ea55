"""Shows one call of a stored run: what it sent, and what changed since the call before it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from outlast.bench.analysis.run_analysis import find_arm
from outlast.bench.ledger.folder import TRACE, Run, StoredTrial, read_run, read_trace
from outlast.bench.ledger.records import FORMAT, CallRecord
from outlast.bench.ledger.request_log import TracedCall
from outlast.bench.report.losses import in_words
from outlast.errors import InputError, suggest
from outlast.io.write.document import Block, Heading, Lines, Preformatted, Table
from outlast.io.write.formatting import dollars, plural, whole
from outlast.io.write.result import CommandResult
from outlast.io.write.terminal import printable
from outlast.io.write.text import LINE_WIDTH
from outlast.llm.prompt.difference import Difference, first_difference
from outlast.llm.prompt.difference_text import DifferenceText, message_content
from outlast.llm.prompt.messages import Message, Request, compact_json
from outlast.llm.protocols.parts import without
from outlast.llm.protocols.request import PROMPT_FIELDS, body_for

_PREVIEW_CHARACTERS = 80
_PREVIEW_TAIL = 30


@dataclass(frozen=True)
class StoredCall:
    """A call as a run folder has it: its ledger line, and its request from the trace."""

    record: CallRecord
    request: Request
    before: TracedCall | None
    """The previous call of its conversation."""
    api: str
    room: int
    """The tokens that were added to the request's output limit when it was sent."""

    @property
    def difference(self) -> Difference | None:
        return first_difference(self.before.request, self.request) if self.before else None


def find_call(folder: Path, call: int, **wanted: str | int | None) -> StoredCall:
    """Read a call by its number. `wanted` may name its arm, scenario, provider and repeat."""
    run = read_run(folder)
    trial = _find_trial(run, **wanted)
    records = {record.call: record for record in trial.calls}
    if call not in records:
        choice = f"Choose from 1 to {max(records)}." if records else "It made none."
        raise InputError(f"--call {call}: {trial.start.arm} made no such call. {choice}")
    record = records[call]
    this_call = before = None
    for traced in read_trace(folder, trial.start.key):
        earlier = records.get(traced.call) if traced.call < call else None
        if traced.call == call:
            this_call = traced
        elif earlier and earlier.sent and earlier.conversation == record.conversation:
            before = traced
    if this_call is None:
        raise InputError(f"{folder / TRACE}: call {call} is missing. Restore it from a copy.")
    api = run.manifest.providers[trial.start.provider].api if run.manifest.live else "chat"
    if record.spot_check:
        api = run.manifest.spot_check_model_for(trial.start.provider).api
    room = (this_call.exchange or {}).get("room", 0)
    return StoredCall(record, this_call.request, before, api, room)


def matching_trials(run: Run, **wanted: str | int | None) -> list[StoredTrial]:
    """Return the trials that the options select. An option that is None selects all."""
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
    return trials


def _find_trial(run: Run, **wanted: str | int | None) -> StoredTrial:
    """Return the one trial that the options select. The repeat defaults to the first."""
    trials = matching_trials(run, **wanted)
    for option in ("arm", "scenario", "provider"):
        remaining = {getattr(trial.start, option) for trial in trials}
        if len(remaining) > 1:
            raise InputError(
                f"{run.path} has several {option}s. Add --{option}. {suggest('', remaining)}"
            )
    if not trials:
        raise InputError(f"{run.path} has no trials. Name another run.")
    return min(trials, key=lambda trial: trial.start.repeat)


def call_result(stored: StoredCall, *, full: bool) -> CommandResult:
    """Return the report on a call. With `full`, its text has every message whole."""
    difference = stored.difference
    data = {
        "format": FORMAT,
        "call": stored.record.as_dict(),
        "previous_call": stored.before and stored.before.call,
        "break": difference and {"section": difference.section, "message": difference.message},
        "request": json.loads(body_for(stored.api, stored.request, stored.room)),
    }
    return CommandResult(lambda: data, lambda: _blocks(stored, full))


def _blocks(stored: StoredCall, full: bool) -> Iterator[Block]:
    record, request = stored.record, stored.request
    purpose = "" if record.purpose == "step" else f", {record.purpose}"
    place = f"turn {record.turn}, step {record.step}{purpose}"
    yield Heading(f"{record.key}: call {record.call} ({place})")
    yield Lines(list(_summary_lines(stored)))
    states = _message_states(stored)
    if full:
        if request.tools:
            yield Preformatted(json.dumps(request.tools.body, ensure_ascii=False), "Tools:")
        for index, (message, state) in enumerate(zip(request.messages, states, strict=True)):
            yield Preformatted(
                message_content(message), f"Message {index}, {message.role} ({state}):"
            )
    else:
        rows = [
            [
                str(index),
                state,
                message.role,
                _preview(message),
                whole(len(message_content(message))),
            ]
            for index, (message, state) in enumerate(zip(request.messages, states, strict=True))
        ]
        notes = ["--full prints every message whole."]
        yield Table(["#", "state", "role", "text", "characters"], rows, labels=4, notes=notes)
    yield from _change_blocks(stored)


def _summary_lines(stored: StoredCall) -> Iterator[str]:
    record, request = stored.record, stored.request
    if record.sent:
        yield (
            f"{whole(record.prompt_tokens)} prompt tokens, {whole(record.cached_tokens)} of them "
            f"cached; {whole(record.output_tokens)} of output; {dollars(record.cost)}."
        )
    else:
        yield f"Held back or refused, at {whole(record.local_tokens)} tokens by our count."
    if record.status != "ok":
        yield f"Status: {record.status}. {record.error or ''}".strip()
    if (asked := record.spot_check) and asked.answer:
        yield printable(f"The script's next action: {asked.expected}")
        outcome = asked.answer.outcome.replace("_", " ")
        yield printable(f"The {asked.role}'s answer ({outcome}): {asked.answer.text}")
    if record.lost:
        yield f"It was sent without: {', '.join(in_words(record.lost))}."
    tools = len(request.tools.body) if request.tools else 0
    sizes = f"{plural(len(request.messages), 'message')}, {plural(tools, 'tool')}"
    params = without(json.loads(body_for(stored.api, request, stored.room)), *PROMPT_FIELDS)
    yield f"{sizes}, {compact_json(params)}"
    if stored.api != "chat":
        yield f"It went to the {stored.api} API; --format json prints the body in that form."


def _message_states(stored: StoredCall) -> list[str]:
    """Return the state of each message, compared with the previous call.

    `same` is still in its place, `resent` is unchanged but lies behind a break, and `new` is new.
    """
    before = [message.key for message in stored.before.request.messages] if stored.before else []
    keys = [message.key for message in stored.request.messages]
    difference = stored.difference
    intact = (difference.message or 0) if difference else len(before)
    known = set(before[intact:])
    return [
        "same" if index < intact else "resent" if key in known else "new"
        for index, key in enumerate(keys)
    ]


def _change_blocks(stored: StoredCall) -> Iterator[Block]:
    if stored.before is None:
        yield Lines(["This is the first call of its conversation."])
        return
    since, old, new = f"Since call {stored.before.call}", stored.before.request, stored.request
    difference = stored.difference
    if difference is None:
        added = plural(len(new.messages) - len(old.messages), "message")
        yield Lines([f"{since}: {added} appended, and nothing changed. No break."])
        return
    place = "" if difference.message is None else f", at message {difference.message}"
    diff = DifferenceText.of_requests(old, new, difference).line_diff(LINE_WIDTH)
    yield Preformatted(diff, f"{since}: a break in the {difference.section}{place}.")


def _preview(message: Message) -> str:
    """Return both ends of a message, since pasted files may come before or after what was said."""
    text = printable(" ".join(message_content(message).split()))
    if len(text) <= _PREVIEW_CHARACTERS:
        return text
    tail = f"...{text[-_PREVIEW_TAIL:]}"
    return text[: _PREVIEW_CHARACTERS - len(tail)] + tail
