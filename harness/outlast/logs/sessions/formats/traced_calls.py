"""Builds session logs from the steps of a traced program, which nest inside one another.

OpenTelemetry's spans and Langfuse's observations both describe such steps. A framework often
repeats a call's usage in the steps around it, so the real calls are picked out first. Those that
hold their messages are then read as a trace of requests, and the others give usage alone.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from outlast.io.write.formatting import plural
from outlast.llm.prompt.messages import Message
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.request import ParsedRequest
from outlast.llm.protocols.response import Response
from outlast.llm.traffic.conversations import sort_into_conversations
from outlast.llm.traffic.exchange import Exchange
from outlast.logs.requests.decoding import ExchangeDecoder
from outlast.logs.sessions.formats.trace import log_of
from outlast.logs.sessions.transcript import Log, ModelCall, Transcript

StepKind = Literal["model", "tool", "embedding", "other"]


class StepText(NamedTuple):
    """What a model was sent in one step and what it answered, as far as the step holds them."""

    request: ParsedRequest | None = None
    reply: tuple[Message, ...] = ()
    response_id: str = ""
    """The API's id for the reply, by which a later request may continue it."""


@dataclass(eq=False)
class TracedStep:
    """One step of a traced program."""

    id: tuple[str, str]
    """The id of the trace, and that of the step."""
    parent: str
    kind: StepKind
    time: float | None
    session: str = ""
    model: str = ""
    agent: str = ""
    """A name that tells apart the contexts of calls that hold no messages."""
    usage: Usage = field(default_factory=Usage)
    failed: bool = False
    read_text: Callable[[], StepText] = StepText
    """Parses the step's messages, which is slow, and needless for most steps."""


def logs_of(traced: Iterable[TracedStep]) -> Iterator[Log]:
    """Yield a log for each session, or for each trace whose steps name no session."""
    steps = {step.id: step for step in traced}
    session_of_trace = {step.id[0]: step.session for step in steps.values() if step.session}
    calls = _model_calls(steps)
    _fill_in_misses(calls)
    sessions = defaultdict(list)
    for call in sorted(calls, key=lambda call: call.time or 0):
        trace = call.id[0]
        sessions[call.session or session_of_trace.get(trace, trace)].append(call)
    for session, session_calls in sessions.items():
        yield _build_log(session, session_calls, calls)


def _model_calls(steps: dict[tuple[str, str], TracedStep]) -> dict[TracedStep, list[TracedStep]]:
    """Return each step that is one call to a model, with the steps that only repeat that call."""
    models = [step for step in steps.values() if step.kind == "model"]
    counted = [step for step in models if step.usage.prompt_tokens]
    # An agent's own total is used only in a trace in which no call has a count.
    counted_traces = {step.id[0] for step in counted}
    totals = [
        step
        for step in steps.values()
        if step.kind == "other" and step.usage.prompt_tokens and step.id[0] not in counted_traces
    ]
    calls = _innermost(counted, steps)
    around_counted = {outer for step in counted for outer in _enclosing(step, steps)}
    uncounted = [
        step
        for step in models
        if not (step.usage.prompt_tokens or step.failed or step in around_counted)
        and calls.keys().isdisjoint(_enclosing(step, steps))
    ]
    return calls | _innermost(totals, steps) | _innermost(uncounted, steps)


def _fill_in_misses(calls: Collection[TracedStep]) -> None:
    """Give a hit of zero to each call without one, if another call shows that hits are reported.

    Some instrumentations leave out a count that is zero, which would hide every full miss.
    """
    caching = {c.model for c in calls if c.usage.cached_tokens or c.usage.cache_write_tokens}
    for call in calls:
        if call.model in caching and call.usage.prompt_tokens and call.usage.cached_tokens is None:
            call.usage = replace(call.usage, cached_tokens=0)


def _innermost(
    candidates: list[TracedStep], steps: dict[tuple[str, str], TracedStep]
) -> dict[TracedStep, list[TracedStep]]:
    """Return the candidates that wrap no other, each with those that wrap it and nothing else."""
    inside: dict[TracedStep, list[TracedStep]] = {step: [] for step in candidates}
    for step in candidates:
        if outer := next(filter(inside.__contains__, _enclosing(step, steps)), None):
            inside[outer].append(step)
    wrappers = {outer for outer, inner in inside.items() if inner and _only_wraps(outer, inner)}
    return {
        step: [o for o in _enclosing(step, steps) if o in wrappers and len(inside[o]) == 1]
        for step in candidates
        if step not in wrappers
    }


def _only_wraps(outer: TracedStep, inner: list[TracedStep]) -> bool:
    """Whether a step stands for the calls inside it, and is not a call to another model."""
    inner_tokens = sum(step.usage.prompt_tokens or 0 for step in inner)
    same_model = any(outer.model in step.model or step.model in outer.model for step in inner)
    return same_model or inner_tokens == (outer.usage.prompt_tokens or 0) or outer.kind != "model"


def _enclosing(step: TracedStep, steps: dict[tuple[str, str], TracedStep]) -> Iterator[TracedStep]:
    """Yield the steps around `step`, from the inside out, as far as a tool that it runs in.

    A call that a tool makes is never a copy of the call that asked for that tool.
    """
    seen = {step}
    while (outer := steps.get((step.id[0], step.parent))) and outer not in seen:
        if outer.kind == "tool":
            return
        seen.add(outer)
        yield outer
        step = outer


def _build_log(
    session: str, calls: list[TracedStep], repeats: dict[TracedStep, list[TracedStep]]
) -> Log:
    """Build the log of one session from its model calls."""
    with_text: list[tuple[TracedStep, StepText]] = []
    textless: defaultdict[tuple[str, str], Transcript] = defaultdict(Transcript)
    for call in calls:
        copies = [call, *repeats[call]]
        call.model = next(filter(None, (copy.model for copy in copies)), "")
        texts = (copy.read_text() for copy in copies if copy.kind == "model")
        if text := next((text for text in texts if text.request), None):
            with_text.append((call, text))
        else:
            logged = ModelCall(call.time, call.model, call.usage, "/".join(call.id))
            textless[call.model, call.agent].bill(
                logged, "step" if call.kind == "model" else "side"
            )
    numbered = sort_into_conversations(_exchanges(with_text))
    log = log_of(numbered)
    log.session = session
    log.exchanges = [exchange for _, exchange in numbered]
    log.agents += textless.values()
    if partial := sum(bool(c.usage.output_tokens and not c.usage.prompt_tokens) for c in calls):
        log.faults.append(f"{plural(partial, 'span')} with output but no count of input, left out.")
    return log


def _exchanges(calls: list[tuple[TracedStep, StepText]]) -> Iterator[Exchange]:
    """Yield each call as an exchange, with any history that the provider had stored put back."""
    decoder = ExchangeDecoder()
    for call, text in calls:
        assert text.request
        params = text.request.request.params
        request = replace(text.request.request, params={**params, "model": call.model})
        parsed = replace(text.request, request=request, may_be_stored=True)
        exchange = decoder.decode(parsed, call.time)
        exchange.response = Response(call.usage, text.reply, "/".join(call.id))
        decoder.answer(exchange.index, replace(exchange.response, id=text.response_id))
        yield exchange
