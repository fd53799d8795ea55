"""Reads logs in ATIF, the Agent Trajectory Interchange Format.

A trajectory has one step for each message or model call. It may embed its sub-agents' trajectories,
and refer to other files for them or for its own continuation.
"""

from collections.abc import Iterator
from pathlib import Path

from outlast.errors import InputError
from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.llm.prompt.usage import Usage
from outlast.logs.sessions.fields import as_time, count, dollars, text
from outlast.logs.sessions.formats.blocks import tool_definitions
from outlast.logs.sessions.formats.fenced import observe
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import (
    Log,
    LoggedCompaction,
    ModelCall,
    Transcript,
    paragraphs,
)

_CACHE_WRITE_KEYS = (
    "cache_creation_input_tokens",
    "cache_write_tokens",
    "cache_write_input_tokens",
)


def sniff(records: list[Record]) -> bool:
    return as_str(records[0].get("schema_version")).startswith("ATIF") or any(
        "step_id" in step and "source" in step for step in objects(records[0].get("steps"))
    )


def read(source: LogFile) -> Iterator[Log]:
    for document in source.records():
        yield _build_log(document, source.path)


def _build_log(trajectory: Record, path: Path) -> Log:
    """Builds the log of a trajectory, with its sub-agents and continuations."""
    log = Log(session=as_str(trajectory.get("session_id")))
    pending = [(trajectory, log.main)]
    while pending:
        document, transcript = pending.pop()
        tools = tool_definitions(as_dict(document, "agent").get("tool_definitions"))
        transcript.definitions = transcript.definitions or tools
        _add_steps(log, transcript, document)
        agents = objects(document.get("subagent_trajectories"))
        for step in objects(document.get("steps")):
            for result in _results(step):
                for reference in objects(result.get("subagent_trajectory_ref")):
                    agents += _read_linked(log, path, reference.get("trajectory_path"))
        for agent in agents:
            log.agents.append(Transcript())
            pending.append((agent, log.agents[-1]))
        for continuation in _read_linked(log, path, document.get("continued_trajectory_ref")):
            pending.append((continuation, transcript))
    return log


def _read_linked(log: Log, path: Path, name: object) -> list[Record]:
    """Reads a file that the log refers to, provided that it is inside the log's own folder."""
    if not as_str(name):
        return []
    try:
        target = (path.parent / as_str(name)).resolve()
        if target == path.resolve() or target in log.other_files:
            return []
        if target.is_relative_to(path.parent.resolve()) and target.is_file():
            log.other_files.append(target)
            return LogFile(target).head(1)
    except (InputError, OSError, ValueError):
        pass
    log.faults.append(f"it refers to {name}, which cannot be read from its folder: left out.")
    return []


def _add_steps(log: Log, transcript: Transcript, document: Record) -> None:
    """Adds a trajectory's steps, setting apart copied context and sub-agents' steps."""
    steps = objects(document.get("steps"))
    model = as_str(as_dict(document, "agent").get("model_name"))
    copied = max(
        (index + 1 for index, step in enumerate(steps) if step.get("is_copied_context")), default=0
    )
    if copied:
        context = Transcript()
        _add_new_steps(log, context, steps[:copied], model)
        context.inherit()
        copied_text = paragraphs(*(event.text for event in context.events))
        transcript.system = transcript.system or context.system
        while transcript.events and not isinstance(transcript.events[-1], ModelCall):
            transcript.events.pop()  # The copied context repeats this hand-over.
        if transcript.events:
            transcript.compact(LoggedCompaction(copied_text))
        else:
            transcript.user(copied_text)
    new_steps = steps[copied:]
    sidechain = [step for step in new_steps if _is_sidechain(step)]
    if sidechain and len(sidechain) < len(new_steps):
        log.agents.append(Transcript())
        _add_new_steps(log, log.agents[-1], sidechain, model)
        new_steps = [step for step in new_steps if not _is_sidechain(step)]
    _add_new_steps(log, transcript, new_steps, model)


def _is_sidechain(step: Record) -> bool:
    return as_dict(step, "extra").get("is_sidechain") is True


def _add_new_steps(log: Log, transcript: Transcript, steps: list[Record], model: str) -> None:
    """Adds each step to the transcript according to its source."""
    task = None
    restated = False
    for step in steps:
        source, message = as_str(step.get("source")), text(step.get("message"))
        outputs = [text(result.get("content")) for result in _results(step)]
        if as_dict(step, "extra", "context_management").get("boundary") == "replace":
            transcript.compact(LoggedCompaction(paragraphs(*outputs)))
        elif source == "agent" and count(step.get("llm_call_count")) == 0:
            transcript.inject(paragraphs(message, *outputs))
        elif source == "agent":
            _add_reply(log, transcript, step, model)
        elif source == "user":
            # Some exporters state the system prompt and the task again for a later request.
            if not (restated and message == task):
                transcript.user(message)
            task = task or message
        elif source != "system":
            log.unknown[f"{source} step"] += 1
        elif message not in transcript.system and not message.startswith('{"'):
            # A step that holds JSON is a hook's event, which is why it is excluded above.
            transcript.instruct(paragraphs(message, *outputs))
        restated = source == "system" and message in transcript.system


def _results(step: Record) -> list[Record]:
    return objects(as_dict(step, "observation").get("results"))


def _add_reply(log: Log, transcript: Transcript, step: Record, model: str) -> None:
    """Adds an agent's step as a model call, with its tool calls and their results."""
    usage = _usage(as_dict(step, "metrics"))
    time, model = as_time(step.get("timestamp")), as_str(step.get("model_name")) or model
    response_id = f"{log.session} {step.get('step_id')} {time}" if log.session else ""
    if (count(step.get("llm_call_count")) or 1) > 1:
        transcript.bill(ModelCall(time, model, usage, response_id), "side")
        log.warnings.append("some steps sum up several model calls. Each is replayed as one.")
        usage = Usage()
    reply = transcript.reply(ModelCall(time, model, usage, response_id))
    reply.write(text(step.get("message")))
    if thought := text(step.get("reasoning_content")):
        reply.think(thought)
    for call in objects(step.get("tool_calls")):
        name = as_str(call.get("function_name"))
        transcript.call(reply, as_str(call.get("tool_call_id")) or "-", name, call.get("arguments"))
    results = [
        (as_str(result.get("source_call_id")), text(result.get("content")))
        for result in _results(step)
    ]
    unpaired = [output for call_id, output in results if not transcript.answer(call_id, output)]
    for output in filter(None, unpaired):
        observe(transcript, output)


def _usage(metrics: Record) -> Usage:
    extra = as_dict(metrics, "extra")
    written = next(filter(None, map({**extra, **metrics}.get, _CACHE_WRITE_KEYS)), None)
    written_1h = count(as_dict(extra, "cache_creation").get("ephemeral_1h_input_tokens"))
    return Usage(
        prompt_tokens=count(metrics.get("prompt_tokens")) or None,
        cached_tokens=count(metrics.get("cached_tokens")),
        cache_write_tokens=count(written),
        cache_write_1h_tokens=min(written_1h, count(written) or 0) if written_1h else None,
        billed_cost=dollars(metrics.get("cost_usd")),
        output_tokens=count(metrics.get("completion_tokens")),
        reasoning_tokens=count(extra.get("reasoning_tokens", extra.get("reasoning_output_tokens"))),
    )
