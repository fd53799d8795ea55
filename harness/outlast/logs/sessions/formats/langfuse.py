"""Reads Langfuse's traces, as its web page, its API or its exports to storage give them.

A trace is a tree of observations, and those of the type GENERATION are calls to a model. The page
and the API name fields in camelCase, and the exports and the Python client in snake_case.
"""

from collections.abc import Iterator
from functools import lru_cache, partial

from pydantic.alias_generators import to_camel

from outlast.io.read.fields import Record, as_dict, as_str, at, objects
from outlast.logs.sessions.fields import as_time, unquoted
from outlast.logs.sessions.formats.framework_messages import read_prompt, read_reply
from outlast.logs.sessions.formats.langfuse_usage import usage_of
from outlast.logs.sessions.formats.traced_calls import StepKind, StepText, TracedStep, logs_of
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log

_KINDS: dict[str, StepKind] = {
    "GENERATION": "model",
    "TOOL": "tool",
    "EMBEDDING": "embedding",
    **dict.fromkeys(("SPAN", "EVENT", "AGENT", "CHAIN"), "other"),
    **dict.fromkeys(("RETRIEVER", "EVALUATOR", "GUARDRAIL"), "other"),
}
_LISTS = ("data", "traces", "observations")
_camel_case = lru_cache(to_camel)


def sniff(records: list[Record]) -> bool:
    return any(_type(found) in _KINDS for record in records for found in _observations(record))


def read(source: LogFile) -> Iterator[Log]:
    """Yield a log for each session, or for each trace that is in no session."""
    observations: dict[tuple[str, str], Record] = {}
    for record in source.records():
        for observation in _observations(record):
            # A download lists each observation twice, and only one of the two has the messages.
            key = as_str(observation.get("traceId")), as_str(observation.get("id"))
            if not key[1]:
                key = key[0], f"{len(observations)} at {observation.get('startTime')}"
            observations[key] = observations.get(key, {}) | observation
    yield from logs_of(map(_step, observations, observations.values()))


def _observations(record: Record, of_trace: Record | None = None) -> Iterator[Record]:
    """Yield the observations in a record, in camelCase, without empty fields.

    `of_trace` holds the ids of the trace and the session that the record was listed in.
    """
    fields = {
        _camel_case(name) if "_" in name else name: value for name, value in record.items() if value
    }
    if as_str(fields.get("type")) and (of_trace or fields.keys() & {"traceId", "startTime"}):
        yield (of_trace or {}) | fields
        return
    if trace := as_dict(fields, "trace"):
        yield from _observations(trace)
    if "observations" in fields:
        trace = trace or record
        session = trace.get("sessionId") or trace.get("session_id")
        of_trace = {"traceId": trace.get("id"), "sessionId": session}
    for name in _LISTS:
        for inner in objects(fields.get(name)):
            yield from _observations(inner, of_trace)


def _type(observation: Record) -> str:
    return as_str(observation["type"]).strip().upper()


def _step(key: tuple[str, str], observation: Record) -> TracedStep:
    model = as_str(observation.get("model") or observation.get("providedModelName"))
    return TracedStep(
        id=key,
        parent=as_str(observation.get("parentObservationId")),
        kind=_KINDS.get(_type(observation), "model" if model else "other"),
        time=as_time(observation.get("startTime")),
        session=as_str(observation.get("sessionId")),
        model=model,
        agent=as_str(observation.get("name")),
        usage=usage_of(observation),
        failed=observation.get("level") == "ERROR",
        read_text=partial(_text, observation),
    )


def _text(observation: Record) -> StepText:
    settings = dict(as_dict(unquoted(observation.get("modelParameters"))))
    settings.pop("system", None)  # Langfuse keeps the name of the provider here.
    if tools := at(unquoted(observation.get("metadata")), "tools"):
        settings["tools"] = tools
    output = observation.get("output")
    response_id = as_str(at(unquoted(output), "id") or settings.get("id"))
    return StepText(
        read_prompt(observation.get("input"), settings), read_reply(output), response_id
    )
