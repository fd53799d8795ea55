"""Waits for the call that is a conversation's next step, and answers every other call meanwhile."""

from collections.abc import Callable
from itertools import count

from outlast.bench.audit.auditor import NOT_AUDITED
from outlast.bench.context.context import Context
from outlast.bench.external.placeholders import fill
from outlast.bench.external.process import ASKS_FOR_SERVER_EDITS, ProgramFailed
from outlast.bench.ledger.records import Purpose
from outlast.bench.runner.agents import events, side_replies
from outlast.bench.runner.agents.channel import AgentChannel
from outlast.bench.runner.agents.history import AuditedHistory
from outlast.bench.runner.agents.recognition import AwaitedStep, CallRecogniser
from outlast.bench.runner.agents.server import AgentCall
from outlast.bench.runner.agents.session import AgentSession
from outlast.bench.runner.call_spec import ModelRoute
from outlast.io.read.fields import Record, as_dict, as_str
from outlast.io.write.terminal import printable
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.providers.edit_settings import asks_to_shorten_history

# An agent that makes this many calls without a step is in a loop.
_MOST_SIDE_CALLS = 50
# An agent may answer a refusal by compacting, and gets this many tries at a prompt that fits.
_MOST_REFUSALS = 4
_SHOWN_CHARACTERS = 160
_MARK_SIDE_CALLS = (
    "If that was the step, put the agent's own words in <system-reminder> tags. If an earlier "
    "call was no step, set `summary_calls` or `side_calls` in its file"
)


class CallHandler:
    """Takes the calls of an agent for one conversation. `note` is given each event to report."""

    def __init__(
        self,
        session: AgentSession,
        channel: AgentChannel,
        history: AuditedHistory,
        recogniser: CallRecogniser,
        note: Callable[[str], None],
    ) -> None:
        self._session = session
        self._channel = channel
        self._history = history
        self._recogniser = recogniser
        self._note = note
        self._side_numbers = count(1)
        self._step_model = session.model
        """The model that the last step asked for. Whatever its name, it is the trial's."""
        self._last_side_call: Request | None = None
        self._too_long: tuple[AgentCall, Message] | None = None
        """The latest call since the last step that did not fit the window, and its reply."""

    def await_step(self, awaited: AwaitedStep) -> tuple[AgentCall, int]:
        """Return the step's call and its size, once the agent sends one that fits the window."""
        channel = self._channel
        self._last_side_call = self._too_long = None
        try:
            for _ in range(_MOST_REFUSALS):
                if (call := self._next_step_call(awaited)) is None:
                    break
                tokens = channel.take(call)
                self._history.note_size(tokens)
                if not self._refuse_if_too_long(call, tokens, channel.step.output, channel.route):
                    self._recogniser.note_step(call.request)
                    self._step_model = as_str(call.request.params.get("model"))
                    if self._step_model not in ("", self._session.model):
                        self._note(events.OTHER_MODEL)
                    if channel.lacks_markers:
                        self._note(events.NO_MARKERS)
                    self._refuse_server_edits(call.request)
                    return call, tokens
        except ProgramFailed:
            if not self._too_long:
                raise
        if self._too_long:
            # The agent has not recovered. This call is recorded as not fitting, and ends the trial.
            call, reply = self._too_long
            channel.take(call)
            channel.call("step", self._history.whole, reply, NOT_AUDITED)
        raise self._off_script_error("ended its turn without making the call for this step")

    def await_end_of_turn(self, answered: AwaitedStep | None = None) -> None:
        """Answer calls until the turn is over. `answered` is the step that gave its last reply."""
        self._last_side_call = None
        if call := self._next_step_call(answered):
            self._last_side_call = call.request
            raise self._off_script_error(
                "asked for this step again, so its last call was something else"
            )

    def _next_step_call(self, awaited: AwaitedStep | None) -> AgentCall | None:
        """Answer side calls, and return the first call that is the step, or None if turn ends."""
        for _ in range(_MOST_SIDE_CALLS):
            waiting = self._session.next_call()
            if waiting is None:
                return None
            if call := self._session.server.read(waiting):
                kind = self._recogniser.kind_of(call.request, awaited)
                if kind == "step":
                    return call
                self._answer_side_call(call, kind)
        raise self._off_script_error(
            f"made {_MOST_SIDE_CALLS} calls in a row, and none was this step"
        )

    def _answer_side_call(self, call: AgentCall, purpose: Purpose) -> None:
        channel, file, request = self._channel, self._session.file, call.request
        self._last_side_call = request
        self._refuse_server_edits(request)
        number = next(self._side_numbers)
        seed = (channel.plan.script_seed, channel.name, "side", number)
        if purpose == "summary":
            text = side_replies.summary_text(file, request, seed, channel.plan.limit)
            written = fill(file.summary_format, {"summary": text})
        else:
            text = written = side_replies.short_text(request, seed)
        tool = side_replies.forced_tool(request)
        schema = as_dict(tool, "parameters") if tool else side_replies.wanted_json(request)
        if schema is not None:
            written = side_replies.json_for(schema, text)

        tokens = channel.take(call)
        route = self._route_of(request)
        # A coding agent's caching is part of what is measured, so its requests stay as they are.
        is_one_off = purpose != "ping" and not file.tools
        answer = channel.side_call(purpose, Context(), written, route=route, one_off=is_one_off)
        reply: Record = {"role": "assistant", "content": written}
        if self._refuse_if_too_long(call, tokens, Message.of(reply), route):
            return
        if purpose == "summary":
            self._recogniser.note_summary(request, text)
            self._history.note_summary(request, text)
        if tool:
            function = {"name": tool["name"], "arguments": written}
            tool_call = {"id": f"side_{number}", "type": "function", "function": function}
            reply |= {"content": None, "tool_calls": [tool_call]}
        self._session.server.answer(call, Message.of(reply), answer.usage)

    def _route_of(self, side_call: Request) -> ModelRoute:
        """Return the route to the model that a side call names, if the provider lists it."""
        channel, model = self._channel, as_str(side_call.params.get("model"))
        if model in ("", self._session.model, self._step_model):
            return channel.route
        return channel.caller.endpoint.route_to(model, channel.route)

    def _refuse_if_too_long(
        self, call: AgentCall, prompt_tokens: int, reply: Message, route: ModelRoute
    ) -> bool:
        channel = self._channel
        tokens = prompt_tokens + channel.output_tokens(reply)
        window = route.endpoint.limit
        if tokens > window:
            self._too_long = (call, reply)
            self._session.server.refuse_as_too_long(call, tokens, window)
        return tokens > window

    def _refuse_server_edits(self, request: Request) -> None:
        if asks_to_shorten_history(request.params):
            raise ProgramFailed(ASKS_FOR_SERVER_EDITS)

    def _off_script_error(self, problem: str) -> ProgramFailed:
        """Return the error for an agent whose calls do not follow the script, with its last one."""
        if refusal := self._session.server.last_refusal:
            return self._session.failure(
                f'{problem}. A request of its own was refused: "{printable(refusal)}"',
                "Correct that request",
            )
        if (request := self._last_side_call) is None:
            return self._session.failure(
                problem, "After a reply with tool calls, it must run them and call the model again"
            )
        with_text = (message for message in reversed(request.messages) if message.text)
        last = next(with_text, request.messages[-1])
        ending = printable(" ".join(last.text.split())[-_SHOWN_CHARACTERS:])
        tools = len(request.tools.body) if request.tools else 0
        shown = (
            f"Its last call could not be placed: it had {len(request.messages)} messages and "
            f'{tools} tools, and ended with the {last.role} message "{ending}"'
        )
        return self._session.failure(f"{problem}. {shown}", _MARK_SIDE_CALLS)
