"""Plays one conversation through an agent, step by step, as `Conversation` does through an arm."""

from collections.abc import Callable, Sequence

from outlast.bench.audit.auditor import AuditResult, Forgotten
from outlast.bench.audit.refetch import refetch_reply
from outlast.bench.context.items import Item, Note, Reply, ToolCall
from outlast.bench.context.render import Renderer, groups, render_group
from outlast.bench.ledger.records import Purpose
from outlast.bench.runner.agents import events
from outlast.bench.runner.agents.calls import CallHandler
from outlast.bench.runner.agents.channel import AgentChannel
from outlast.bench.runner.agents.history import AuditedHistory
from outlast.bench.runner.agents.recognition import AwaitedStep, CallRecogniser
from outlast.bench.runner.agents.sent_prompt import PromptReader
from outlast.bench.runner.agents.server import AgentCall
from outlast.bench.runner.agents.session import AgentSession
from outlast.bench.runner.agents.texts import as_plain_message
from outlast.bench.runner.agents.tools import CodingTools
from outlast.bench.runner.caller import Caller
from outlast.bench.runner.conversation_parts.compactions import INSTRUCTION
from outlast.bench.scenario.steps import ScriptedCompaction, ScriptStep
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.protocols.parts import without

_CONTINUE = "Continue."


class AgentConversation:
    """One history that an agent keeps. `note` is given each event that the report must name.

    A conversation that `is_started_by_agent` is a sub-agent inside its parent's `session`.
    """

    def __init__(
        self,
        name: str,
        caller: Caller,
        session: AgentSession,
        forgotten: dict[str, Forgotten],
        note: Callable[[str], None],
        *,
        is_started_by_agent: bool = False,
    ) -> None:
        self.session = session
        self.is_started_by_agent = is_started_by_agent
        self.channel = AgentChannel(name, caller, session.model)
        self.has_started_sub_agent = False
        """Whether the last reply had the agent start a sub-agent with a tool of its own."""
        self._note = note
        table, workspace = session.file.tools, session.workspace
        self._tools = None
        if table and workspace:
            self._tools = CodingTools(table, workspace, can_delegate=not is_started_by_agent)
        self._reader = PromptReader(is_coding_agent=table is not None)
        self.history = AuditedHistory(self.channel, self._reader, forgotten)
        self._recogniser = CallRecogniser(session.file, self._reader)
        self._calls = CallHandler(session, self.channel, self.history, self._recogniser, note)
        self._awaited = AwaitedStep()
        self._last_call: AgentCall | None = None
        self._last_reply: Message | None = None

    def play(self, step: ScriptStep, now: float) -> None:
        """Play one step: wait for its call, fetch again what the agent dropped, and answer."""
        channel, history = self.channel, self.history
        channel.clock = now
        self._begin(step)
        call, dropped_tokens = self._await_step()

        for reads in history.reads_to_refetch():
            if history.whole.inline:
                self._note(events.INLINE_FILES)
                break
            reply = refetch_reply(reads, channel.plan.workload.refetch_tokens)
            audit = AuditResult(dropped_tokens=dropped_tokens, rereads=len(reads))
            self._answer("reread", call, reply, reads, audit)
            call, dropped_tokens = self._await_step()

        answered = self._awaited
        self._answer("step", call, step.output, step.results, history.result(dropped_tokens))
        if not (step.output.calls or self.is_started_by_agent):
            # What the agent does as its turn ends, such as compacting, comes before any pause.
            is_doubtful = self._recogniser.had_added_text(call.request, answered)
            self._calls.await_end_of_turn(answered if is_doubtful else None)

    def _begin(self, step: ScriptStep) -> None:
        """Apply all that the script has happen before the step's call, and start a turn if due."""
        session, history = self.session, self.history
        is_first = self._last_call is None
        opens_turn = is_first or bool(step.arrives) or not session.is_in_turn
        if opens_turn and not is_first and session.is_in_turn:
            self._note(events.INTERRUPTION)
            self._calls.await_end_of_turn()
        self.channel.step = step
        summary = self._apply_events(step, is_between_turns=opens_turn and not is_first)
        history.begin(step, opens_turn=opens_turn)
        if not self._tools and history.told != history.whole.with_items(()):
            self._note(events.LATE_CHANGE)
        if opens_turn:
            self._open_turn([*summary, *step.arrives])

    def _apply_events(self, step: ScriptStep, *, is_between_turns: bool) -> list[Item]:
        """Play the step's events, or note that they cannot be. Return any summary to start from."""
        driver = self.session.driver
        if step.idle > self.channel.route.provider.cache.lifetime and self._last_call:
            self._note(events.PAUSE)
        if step.new_tools and self._tools and self._last_call:
            self._note(events.UNPLAYED_TOOLS)
        if step.restart and self._last_call:
            if is_between_turns and driver.can_restart:
                driver.stop(keep_session=True)
            else:
                self._note(events.UNPLAYED_RESTART)
        summary: list[Item] = []
        for compaction in step.compactions:
            keeps_nothing = compaction.keep_from_step >= step.number
            if keeps_nothing and (is_between_turns or self._last_call is None):
                self._compact(compaction)
                summary = [compaction.summary]
            else:
                self._note(events.UNPLAYED_COMPACTION)
        return summary

    def _compact(self, compaction: ScriptedCompaction) -> None:
        """Pay for a summary of the agent's last prompt, and end its session."""
        channel, last_call = self.channel, self._last_call
        if last_call and self._last_reply and not compaction.inherited:
            self._note(events.COMPACTION)
            last = last_call.request
            instruction = render_group([Note(INSTRUCTION)], inline=False)
            asked = Request(
                (*last.messages, self._last_reply, *instruction), last.tools, last.params
            )
            channel.take(AgentCall(last_call.waiting, asked))
            channel.side_call("compact", self.history.whole, compaction.summary.text)
        if last_call:
            self.session.driver.stop(keep_session=False)
        self.history.restart_from(compaction, channel.step.number - 1)

    def _open_turn(self, arrives: Sequence[Item]) -> None:
        """Give the agent the user's message, unless it passes a task to its sub-agent itself."""
        told = self.history.told
        messages = (render_group(group, inline=True)[0] for group in groups(arrives, inline=True))
        text = "\n\n".join(message.text for message in messages)
        if not text.strip():
            self._note(events.NO_MESSAGE)
            text = _CONTINUE
        if self._tools:
            text = as_plain_message(text)
        self._awaited = AwaitedStep(message=text)
        self._recogniser.note_turn(told, is_coding_agent=self._tools is not None)
        if not self.is_started_by_agent:
            tools = Renderer().tools(told)
            self.session.start_turn(
                user=text, system=told.system, tools=tools.body if tools else []
            )

    def _await_step(self) -> tuple[AgentCall, int]:
        """Return the agent's call for the step, and the tokens that it has newly dropped."""
        call, tokens = self._calls.await_step(self._awaited)
        self._last_call = call
        if self._tools:
            self._tools.check_results(call.request)
            if self._tools.has_failed_edit():
                self._note(events.FAILED_EDIT)
        return call, self.history.observe(call.request, tokens)

    def _answer(
        self,
        purpose: Purpose,
        call: AgentCall,
        scripted_reply: Message,
        results: Sequence[Item],
        audit: AuditResult,
    ) -> None:
        """Charge a main call, and give the agent its reply. `results` join the history."""
        tool_calls = [item for item in results if isinstance(item, ToolCall)]
        reply = scripted_reply
        if self._tools and tool_calls:
            entries = [self._tools.call_for(item, call.request.messages) for item in tool_calls]
            reply = Message.of({**reply.body, "tool_calls": entries})
            self.has_started_sub_agent = any(map(self._tools.starts_sub_agent, tool_calls))
        answer = self.channel.call(purpose, self.history.whole, reply, audit)

        for item, (call_id, name, arguments) in zip(tool_calls, reply.calls, strict=True):
            self._reader.expect_call(item, name, arguments)
            self.session.server.results[call_id] = item.text
        self.history.append(results)
        self._awaited = AwaitedStep(
            call_ids=frozenset(item.id for item in tool_calls),
            results=tuple(item.text for item in tool_calls),
        )
        self._last_reply = self._as_delivered(reply, results, call.api)
        self.session.server.answer(call, self._last_reply, answer.usage)

    def _as_delivered(self, reply: Message, results: Sequence[Item], api: str) -> Message:
        """Return the reply without any reasoning that is not to be sent back, or cannot be."""
        is_in_history = any(isinstance(item, Reply) and item.reasoning for item in results)
        if is_in_history and api == "chat":
            return reply
        if is_in_history:
            self._note(events.UNSENT_REASONING)
            self.history.gives_reasoning = False
        return Message.of(without(reply.body, "reasoning_content"))
