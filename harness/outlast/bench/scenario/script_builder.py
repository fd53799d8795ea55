"""Builds the steps of one conversation from a scenario's turns.

Events and arriving messages collect in a pending step, until the scenario comes to a model call.
That call finishes the step, and a new one begins. Texts draw their seeds from one random stream, so
changing the order in which they are generated changes the script.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile
from typing import Any, Self

from outlast.bench.context.context import Tool
from outlast.bench.context.items import Command, Reminder, Reply, Summary, ToolCall, User, scripted
from outlast.bench.context.render import assistant_message
from outlast.bench.context.system import Section, Varies
from outlast.bench.scenario import schema
from outlast.bench.scenario.history import UneditedHistory
from outlast.bench.scenario.script_state import ScriptState
from outlast.bench.scenario.steps import (
    NeededFile,
    Quote,
    ScriptedCompaction,
    ScriptStep,
    SharedTools,
)
from outlast.bench.scenario.texts import TextGenerator
from outlast.bench.scenario.tools import BUILT_IN_TOOLS, DELEGATE
from outlast.bench.scenario.workspace import Workspace
from outlast.llm.prompt.messages import compact_json

MAIN = "main"
SUMMARY_TOKENS = 1_000


class ScriptBuilder:
    """Builds one conversation's steps. Each sub-agent gets a builder of its own."""

    def __init__(
        self,
        state: ScriptState,
        name: str,
        texts: TextGenerator,
        workspace: Workspace,
        sub_agent: schema.Agent | None,
    ) -> None:
        self.state = state
        self.name = name
        self.texts = texts
        self.workspace = workspace
        self.scenario = state.workload.scenario
        self.inline = self.scenario.tool_style == "inline"
        self.is_main_agent = sub_agent is None
        self.system = self.scenario.system
        self.system_owner = MAIN
        """Seeds the system prompt's generated text, so that agents of one name share it."""
        if sub_agent and sub_agent.system is not None:
            self.system = sub_agent.system
            self.system_owner = sub_agent.name
        self.sections: tuple[Section, ...] = ()
        self.tools: list[Tool] = []
        self.turn = 0
        """The current turn's number, counted over all conversations."""
        self.conversation_turns = 0
        self.pending = ScriptStep(name)
        first_model = next(iter(self.scenario.models), "")
        self.model = "" if "model" in state.workload.ignored else first_model
        self.scale = 1.0
        self.history = UneditedHistory(workspace)
        self.edited_inline: list[str] = []
        """The paths edited inline in this turn, which its reply needs."""
        self.planted: dict[str, int] = {}
        """The step that planted each fact."""

    @classmethod
    def for_main_agent(cls, state: ScriptState, lane: int, copy: int) -> Self:
        """Return the builder of a top-level conversation, with its variables and its tools."""
        scenario = state.workload.scenario
        name = f"lane-{lane}/copy-{copy}" if scenario.fan_out else MAIN
        templates = scenario.imported_from is None
        texts = TextGenerator(
            state.seed, name, state.workload.included, state.now, templates=templates
        )
        if scenario.fan_out:
            texts.define("lane", lane, Varies.BY_LANE)
            texts.define("copy", copy, Varies.BY_COPY)
        for key, path in scenario.paths.items():
            texts.variables[key] = Section(texts.parts(path), name=key, is_path=True)
        builder = cls(state, name, texts, Workspace(scenario, texts), sub_agent=None)
        declared = {tool.name: builder._make_tool(tool) for tool in scenario.tools}
        implied = [
            BUILT_IN_TOOLS.get(tool_name) or Tool(tool_name)
            for tool_name in state.tools_used
            if tool_name not in declared
        ]
        builder._add_tools([*implied, *declared.values()])
        return builder

    def build_steps(self) -> Iterator[ScriptStep]:
        """Yield the conversation's steps, and those of its sub-agents, in order."""
        yield from self._build_turns(self.scenario.turns)
        self.state.closed.append(self.name)

    def _build_turns(self, turns: Sequence[schema.Turn]) -> Iterator[ScriptStep]:
        for turn in turns:
            for _ in range(self.state.draw_repeat(turn.repeat)):
                if self.is_main_agent and self.state.turn >= self.state.last_turn:
                    return
                for name, choices in turn.pick.items():
                    self.texts.define(name, self.texts.rng.choice(choices), Varies.BY_CALL)
                self._apply_events(turn)
                if turn.turns:
                    yield from self._build_turns(turn.turns)
                else:
                    yield from self._build_turn(turn)

    def _build_turn(self, turn: schema.Turn) -> Iterator[ScriptStep]:
        if self.is_main_agent:
            self.turn = self.state.turn = self.state.turn + 1
            self.conversation_turns += 1
            self.texts.define("turn", self.conversation_turns, Varies.BY_CALL)
        facts = self.scenario.facts
        injected = [self.texts.text(source) for source in turn.injected]
        if messages := [self.texts.text(source) for source in turn.user]:
            statements = [facts[name].statement for name in turn.plant]
            questions = [facts[name].question for name in turn.ask]
            messages[-1] = "\n\n".join([messages[-1], *statements, *questions])
            self._plant(turn.plant)
        if injected or messages:
            self._open_turn(messages, injected)
        # A reminder ends the user's message, so it comes after any results that are pasted there.
        reminder = self.texts.text(turn.reminder)
        if reminder and not self.inline:
            self._add_reminder(reminder)
        if turn.steps:
            yield from self._build_steps(turn.steps, turn.interrupted and self.is_main_agent)
        if reminder and self.inline:
            self._add_reminder(reminder)
        if not turn.interrupted:
            self._pause(turn.reply_idle)
            if turn.before_reply:
                self._apply_events(turn.before_reply)
            self.pending.asks = [(facts[name], self.planted.get(name, 0)) for name in turn.ask]
            self.pending.recorded = turn.recorded
            self.pending.ends_turn = self.is_main_agent
            needs = self.workspace.paths(turn.needs)
            self.pending.uses = self._quotes(turn)
            reply = self.texts.text(turn.reply)
            reasoning = self.texts.text(turn.reasoning)
            yield self._register_reply(self._finish_with_reply(reply, reasoning, needs), turn.id)

    def _build_steps(
        self, steps: Sequence[schema.Step], ends_turn: bool = False
    ) -> Iterator[ScriptStep]:
        last_call = max(
            (index for index, step in enumerate(steps) if step.makes_call), default=None
        )
        for index, step in enumerate(steps):
            self._apply_events(step)
            report = self.texts.text(step.agent.reply) if step.agent else ""
            task = self.texts.text(step.agent.task) if step.agent else ""
            if step.makes_call and self.inline:
                self._paste_results(step, task, report)
            elif step.makes_call:
                self.pending.ends_turn = ends_turn and index == last_call
                yield self._finish_with_calls(step, task, report)
            if step.agent:
                yield from self._build_sub_agent(step.agent, task, report)

    def _paste_results(self, step: schema.Step, task: str, report: str) -> None:
        """Add an inline step's results to the pending step. It makes no call of its own."""
        self.edited_inline += self._edited_paths(step)
        calls, names = self._tool_calls(step, task, report)
        self._record_results(calls, names)
        self.pending.arrives += calls

    def _finish_with_calls(self, step: schema.Step, task: str, report: str) -> ScriptStep:
        """Finish the pending step with a call in which the model uses the step's tools."""
        # The call sees the files as they were before its own edits.
        needs = self.history.take_needs(self._edited_paths(step))
        versions = self.workspace.versions
        calls, names = self._tool_calls(step, task, report)
        self.pending.recorded = step.recorded
        self.pending.uses = self._quotes(step)
        text = self.texts.text(step.say)
        reasoning = self.texts.text(step.reasoning)
        finished = self._finish_step(needs, versions, text, reasoning, calls, names)
        return self._register_reply(finished, step.id)

    def _edited_paths(self, step: schema.Step) -> list[str]:
        return self.workspace.paths(path for action in step.actions for path in action.edit)

    def _tool_calls(
        self, step: schema.Step, task: str, report: str
    ) -> tuple[list[ToolCall], list[str | None]]:
        """Return the step's tool calls with their results, and the scenario's `id` for each."""
        batch = self.state.step + 1
        # Inline results share one step, so their ids go on from what has arrived in it.
        first = len(self.pending.arrives) if self.inline else 0
        ids = (f"call_{batch}_{index}" for index in count(first))
        fields = {**self._turn_and_step(), "batch": str(batch)}
        if agent := step.agent:
            arguments = compact_json({"agent": agent.name, "task": task})
            fields |= {"id": next(ids), "name": DELEGATE, "label": agent.name}
            return [Command(report, arguments=arguments, **fields)], [step.id]
        for action in step.actions:
            self._plant(action.plant)
        calls: list[ToolCall] = []
        names: list[str | None] = []
        for action in step.actions:
            for call in self.workspace.perform(action, ids, **fields):
                calls.append(call)
                names.append(action.id)
        return calls, names

    def _quotes(self, call: schema.Turn | schema.Step) -> list[Quote]:
        return self.history.quotes(call.uses) if self.state.workload.has_uses else []

    def _register_reply(self, step: ScriptStep, name: str | None) -> ScriptStep:
        """Let later steps quote the step's reply by this name, and return the step."""
        reply = step.results[0]
        if isinstance(reply, Reply):
            self.history.register_id(name, reply)
        return step

    def _build_sub_agent(self, agent: schema.Agent, task: str, report: str) -> Iterator[ScriptStep]:
        name = f"{self.name}/{agent.name}-{self.state.step + 1}"
        builder = ScriptBuilder(self.state, name, self.texts, self.workspace, agent)
        builder.turn = self.turn
        builder.planted = self.planted
        builder.model = self.model
        builder._add_tools(
            self.tools if agent.tools is None else [*map(self._make_tool, agent.tools)]
        )
        versions_before = self.workspace.versions
        if agent.turns:
            yield from builder._build_turns(agent.turns)
        else:
            builder._open_turn([task])
            yield from builder._build_steps(agent.steps)
            yield builder._finish_with_reply(report, reasoning="", needed=())
        self.state.closed.append(name)
        # The sub-agent's edits are not in this history, so those files are no longer known here.
        for path, version in self.workspace.versions.items():
            if version != versions_before.get(path):
                self.history.forget_file(path)

    def _finish_with_reply(self, text: str, reasoning: str, needed: Sequence[str]) -> ScriptStep:
        """Finish the pending step with a call that only replies, and needs the `needed` paths."""
        needs = self.history.take_needs([*self.edited_inline, *needed])
        self.edited_inline = []
        return self._finish_step(needs, self.workspace.versions, text, reasoning)

    def _finish_step(
        self,
        needs: list[NeededFile],
        versions: Mapping[str, int],
        text: str,
        reasoning: str,
        calls: Sequence[ToolCall] = (),
        names: Sequence[str | None] = (),
    ) -> ScriptStep:
        """Complete the pending step with what its call produces, return it, and begin the next."""
        step = self.pending
        step.turn = self.turn
        step.number = self.state.step + 1
        step.system = self._system_sections()
        if self.state.workload.shares_prompt:
            varying = self.state.varying_tools
            unchanging = takewhile(lambda tool: tool.name not in varying, self.tools)
            step.shared_tools = SharedTools(tuple(self.tools), tuple(unchanging))
        step.needs = needs
        step.versions = versions
        step.model = self.model
        step.scale = self.scale
        step.in_sub_agent = not self.is_main_agent
        step.essentials = self.history.essentials
        reply = Reply(text, reasoning=reasoning, batch=str(step.number), **self._turn_and_step())
        self._record_results(calls, names)
        step.output = assistant_message([reply, *calls])
        if not self.scenario.send_reasoning:
            reply = replace(reply, reasoning="")
        keeps_reply = reply.text or reply.reasoning or not calls
        step.results = [scripted(reply), *calls] if keeps_reply else [*calls]
        self.pending = ScriptStep(self.name)
        self.state.step += 1
        self.state.seconds += 1
        return step

    def _record_results(self, calls: Sequence[ToolCall], names: Sequence[str | None]) -> None:
        """Add the calls to the unedited history, and count their reads in the pending step."""
        for call, name in zip(calls, names, strict=True):
            self.history.register_id(name, scripted(call))
        reads, repeats = self.history.add_results(calls)
        self.pending.reads += reads
        self.pending.repeat_reads += repeats

    def _open_turn(self, user_texts: list[str], injected: Sequence[str] = ()) -> None:
        place = self._turn_and_step()
        messages = [scripted(User(text, injected=True, **place)) for text in injected]
        messages += [scripted(User(text, injected=False, **place)) for text in user_texts]
        self.history.open_turn(messages)
        self.pending.arrives += messages
        self.pending.drops_reasoning = self.scenario.send_reasoning == "turn"

    def _add_reminder(self, text: str) -> None:
        reminder = scripted(Reminder(text, **self._turn_and_step()))
        self.history.add_reminder(reminder)
        self.pending.arrives.append(reminder)

    def _plant(self, names: Sequence[str]) -> None:
        self.planted |= dict.fromkeys(names, self.state.step + 1)

    def _apply_events(self, events: schema.Events) -> None:
        self._pause(events.idle)
        self.pending.restart |= events.restart
        if events.add_tools:
            self._add_tools([*map(self._make_tool, events.add_tools)])
        if events.compact:
            self._compact(events.compact)
        if ignored := self.state.workload.ignored & events.model_fields_set:
            events = events.model_copy(update=dict.fromkeys(ignored))
        self.model = events.model or self.model
        self.scale = events.scale or self.scale
        if events.found_cached is not None:
            self.pending.found_cached = self.pending.cache_holds = events.found_cached
        if events.cache_miss is not None:
            self.pending.cache_holds = events.cache_miss
            self.pending.misses = True

    def _compact(self, compaction: schema.Compaction) -> None:
        sources = compaction.summary or (schema.TextSource(tokens=SUMMARY_TOKENS),)
        first_kept = self.state.step + 1 - compaction.keep_steps
        text = "\n\n".join(map(self.texts.text, sources))
        summary = scripted(Summary(text, turn=self.turn, step=first_kept - 1))
        generated = any(source.tokens for source in sources)
        at_tokens = None if "at_tokens" in self.state.workload.ignored else compaction.at_tokens
        scripted_compaction = ScriptedCompaction(
            summary, first_kept, generated, at_tokens, compaction.inherited
        )
        self.pending.compactions.append(scripted_compaction)
        # What has yet to arrive comes after the summary.
        self.history.forget_before(min([first_kept, *(item.step for item in self.pending.arrives)]))

    def _add_tools(self, tools: Sequence[Tool]) -> None:
        for tool in tools:
            if all(tool.name != known.name for known in self.tools):
                self.tools.append(tool)
                self.pending.new_tools.append(tool)

    def _make_tool(self, tool: schema.ToolDefinition) -> Tool:
        description = self.texts.text(tool.description, ("tool", tool.name))
        template = tool.description.text if tool.description else None
        if template and Section(self.texts.parts(template)).volatility > Varies.NEVER:
            self.state.varying_tools.add(tool.name)
        return Tool(tool.name, description, tool.parameters or {})

    def _system_sections(self) -> tuple[Section, ...]:
        """Return the system prompt, making anew only the sections that vary by call."""

        def section(index: int) -> Section:
            if self.sections and self.sections[index].volatility < Varies.BY_CALL:
                return self.sections[index]
            return self.texts.section(self.system[index], (self.system_owner, index))

        self.sections = tuple(map(section, range(len(self.system))))
        return self.sections

    def _pause(self, pause: float | tuple[float, float]) -> None:
        seconds = self.state.draw_pause(pause)
        self.pending.idle += seconds
        self.state.seconds += seconds

    def _turn_and_step(self) -> dict[str, Any]:
        """Return the `turn` and `step` fields for an item of the pending step."""
        return {"turn": self.turn, "step": self.state.step + 1}
