"""Describes one call of a trial: what a conversation asks for, and what came of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from outlast.bench.audit.auditor import NOT_AUDITED, AuditResult
from outlast.bench.ledger.records import Purpose
from outlast.bench.ledger.spot_check import SpotCall
from outlast.bench.runner.prompt_recorder import NOT_DESCRIBED, PromptDescription
from outlast.bench.scenario.schema import Fact
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.endpoints.base import Answer, Call, WindowedEndpoint
from outlast.llm.endpoints.metered import MeteredEndpoint
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.providers.dialect import Dialect
from outlast.llm.providers.edit_settings import Edit
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.cache import NO_HINTS, CacheHints, Simulator
from outlast.llm.simulator.edits.editor import ContextEditor, EditedRequest

CALL_SECONDS = 1.0
"""How long every call takes on a trial's virtual clock."""


@dataclass(frozen=True, eq=False)
class ModelRoute:
    """Everything that is needed to call one model with one cache lifetime."""

    provider: Provider
    dialect: Dialect
    simulator: Simulator
    """Forecasts what each call finds cached, in a live trial too."""
    metered: MeteredEndpoint
    endpoint: WindowedEndpoint
    """Where calls go. It checks the context window, and then passes them to `metered`."""
    editor: ContextEditor
    edits: tuple[Edit, ...]
    """The edits that the provider's server is predicted to make. Usually there are none."""


class CallSpec(NamedTuple):
    """A call that a conversation wants made, with all that it knows about that call."""

    route: ModelRoute
    request: Request
    scripted_reply: Message
    purpose: Purpose
    conversation: str
    """The name in the ledger. A side call has a name of its own, such as `main/probe-1`."""
    made_by: str
    """The conversation that makes the call, even if it is a side call."""
    step: ScriptStep
    clock: float
    """The time on the trial's virtual clock, in seconds."""
    cache_hints: CacheHints = NO_HINTS
    break_section: str | None = None
    """Where the request first changes the conversation's previous one, unless it only appends."""
    audit: AuditResult = NOT_AUDITED
    probed_fact: Fact | None = None
    """For a probe, the fact that the answer should recall."""
    describe_spot_call: Callable[[Answer], SpotCall] | None = None
    """Set on a call that goes to a spot check's model. It gives what the ledger stores of it."""
    edited: EditedRequest | None = None
    """What the server is predicted to make of the request, if it is asked to edit it."""
    description: PromptDescription = NOT_DESCRIBED


class Replayed(NamedTuple):
    """What the run folder already holds of a call that was answered from a recording."""

    number: int
    in_ledger: bool
    in_trace: bool
    try_again: bool
    """True if the call had failed, and a resume gives it a second chance."""


class CallOutcome(NamedTuple):
    """A call as it was made, with its forecast, and its answer."""

    call: Call
    answer: Answer
    time: float
    """When the call was made: on the virtual clock if simulated, in seconds since 1970 if live."""
    replayed: Replayed | None = None
