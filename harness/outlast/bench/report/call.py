"""One call: what it sent, and what changed since the one before."""

import difflib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from outlast.bench.analysis.run_analysis import find_arm
from outlast.bench.ledger.folder import TRACE, Run, StoredTrial, read_run, read_trace
from outlast.bench.ledger.records import FORMAT, CallRecord
from outlast.bench.ledger.request_log import TracedCall
from outlast.errors import InputError, suggest
from outlast.io.write.document import Block, Heading, Lines, Preformatted, Table
from outlast.io.write.figures import dollars, plural, whole
from outlast.io.write.result import CommandResult
from outlast.io.write.terminal import printable
from outlast.io.write.text import WIDTH
from outlast.llm.prompt.difference import Difference, common_prefix, first_difference
from outlast.llm.prompt.messages import Message, Request, compact_json
from outlast.llm.protocols.parts import without
from outlast.llm.protocols.request import PROMPT_FIELDS, body_for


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


_PREVIEW = 80
_MOST_DIFF_LINES = 30
_AROUND = 50


def call_result(shown: StoredCall, *, full: bool) -> CommandResult:
    difference = shown.difference
    data = {
        "format": FORMAT,
        "call": shown.record.as_dict(),
        "previous_call": shown.before and shown.before.call,
        "break": difference and {"section": difference.section, "message": difference.message},
        "request": json.loads(body_for(shown.api, shown.request, shown.room)),
    }
    return CommandResult(lambda: data, lambda: _blocks(shown, full))


def _blocks(shown: StoredCall, full: bool) -> Iterator[Block]:
    record, request = shown.record, shown.request
    yield Heading(
        f"{record.key}: call {record.call} (turn {record.turn}, step {record.step}"
        f"{'' if record.purpose == 'step' else f', {record.purpose}'})"
    )
    yield Lines(list(_facts(shown)))
    states = _states(shown)
    if full:
        if request.tools:
            yield Preformatted(json.dumps(request.tools.body, ensure_ascii=False), "Tools:")
        for index, (message, state) in enumerate(zip(request.messages, states, strict=True)):
            yield Preformatted(_content(message), f"Message {index}, {message.role} ({state}):")
    else:
        rows = [
            [str(index), state, message.role, _preview(message), whole(len(_content(message)))]
            for index, (message, state) in enumerate(zip(request.messages, states, strict=True))
        ]
        notes = ["--full prints every message whole."]
        yield Table(["#", "state", "role", "text", "characters"], rows, 4, notes=notes)
    yield from _change(shown)


def _facts(shown: StoredCall) -> Iterator[str]:
    record, request = shown.record, shown.request
    if record.sent:
        yield (
            f"{whole(record.prompt_tokens)} prompt tokens, {whole(record.cached_tokens)} of them "
            f"cached; {whole(record.output_tokens)} of output; {dollars(record.cost)}."
        )
    else:
        yield f"Held back or refused, at {whole(record.local_tokens)} tokens by our count."
    if record.status != "ok":
        yield f"Status: {record.status}. {record.error or ''}".strip()
    if record.lost:
        yield f"It went out without: {', '.join(record.lost)}."
    tools = len(request.tools.body) if request.tools else 0
    sizes = f"{plural(len(request.messages), 'message')}, {plural(tools, 'tool')}"
    params = without(json.loads(body_for(shown.api, request, shown.room)), *PROMPT_FIELDS)
    yield f"{sizes}, {compact_json(params)}"
    if shown.api != "chat":
        yield f"It went to the {shown.api} API; --format json prints the body in that form."


def _states(shown: StoredCall) -> list[str]:
    """`same` is in place since the call before; `resent` is as before, but behind a break."""
    before = [message.key for message in shown.before.request.messages] if shown.before else []
    keys = [message.key for message in shown.request.messages]
    difference = shown.difference
    intact = (difference.message or 0) if difference else len(before)
    known = set(before) if difference else set()
    return [
        "same" if index < intact else "resent" if key in known else "new"
        for index, key in enumerate(keys)
    ]


def _change(shown: StoredCall) -> Iterator[Block]:
    if shown.before is None:
        yield Lines(["This is the first call of its conversation."])
        return
    since, old, new = f"Since call {shown.before.call}", shown.before.request, shown.request
    difference = shown.difference
    if difference is None:
        added = plural(len(new.messages) - len(old.messages), "message")
        yield Lines([f"{since}: {added} appended, and nothing changed. No break."])
        return
    at = difference.message
    place = "" if at is None else f", at message {at}"
    sides = (_section(request, difference) for request in (old, new))
    yield Preformatted(_diff(*sides), f"{since}: a break in the {difference.section}{place}.")


def _section(request: Request, difference: Difference) -> str:
    if difference.message is not None:
        if difference.message >= len(request.messages):
            return ""
        message = request.messages[difference.message]
        labels = (message.body.get(name) for name in ("role", "name", "tool_call_id"))
        ids = (call_id for call_id, _, _ in message.calls)
        return (
            f"[{' '.join(str(label) for label in (*labels, *ids) if label)}]\n{_content(message)}"
        )
    if difference.section == "params":
        return json.dumps(request.cache_params, indent=1, ensure_ascii=False)
    return "\n".join(map(compact_json, request.tools.unmarked if request.tools else ()))


def _diff(old: str, new: str) -> str:
    """From just before the first character that differs, which may be deep in a long line."""
    at = common_prefix(old, new)
    line_start = old.rfind("\n", 0, at) + 1
    start = line_start if at - line_start <= _AROUND else at - _AROUND
    opening = "..." * (start > line_start)
    # Only the first stretch is printed, and difflib is slow on long texts.
    sides = [
        (opening + text[start:]).split("\n")[:2000] if text[start:] else [] for text in (old, new)
    ]
    lines = list(difflib.unified_diff(sides[0], sides[1], n=1, lineterm=""))[3:]
    clipped = ["..." if line.startswith("@@") else _clipped(line) for line in lines]
    if len(clipped) > _MOST_DIFF_LINES:
        half = _MOST_DIFF_LINES // 2
        clipped[half:-half] = [f"... {plural(len(clipped) - 2 * half, 'more line')} ..."]
    return "\n".join(clipped)


def _content(message: Message) -> str:
    calls = [f"{name}({arguments})" for _, name, arguments in message.calls]
    return "\n".join(filter(None, (message.reasoning, message.text, *calls)))


def _preview(message: Message) -> str:
    """Both ends, since pasted files may stand before or after what the user said."""
    text = printable(" ".join(_content(message).split()))
    return text if len(text) <= _PREVIEW else f"{text[: _PREVIEW - 33]}...{text[-30:]}"


def _clipped(line: str) -> str:
    return line if len(line) <= WIDTH else line[: WIDTH - 3] + "..."
