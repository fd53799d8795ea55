"""One scripted conversation, played out as steps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import count
from typing import Any, Self

from outlast.bench.context.context import Tool
from outlast.bench.context.items import Command, Reminder, Reply, Summary, ToolCall, User, scripted
from outlast.bench.context.render import assistant_message
from outlast.bench.context.system import Section, Varies
from outlast.bench.scenario import schema
from outlast.bench.scenario.history import UneditedHistory
from outlast.bench.scenario.load import Workload
from outlast.bench.scenario.steps import NeededFile, Quote, ScriptedCompaction, ScriptStep
from outlast.bench.scenario.texts import TextGenerator
from outlast.bench.scenario.workspace import BUILT_IN_TOOLS, DELEGATE, Workspace, tools_used
from outlast.llm.prompt.messages import compact_json

MAIN = "main"
SUMMARY_TOKENS = 1_000
# {{now}} starts here, and moves by the pauses and a second a step, so that every arm reads alike.
_START = datetime(2026, 1, 5, 9, tzinfo=UTC)
_NO_EVENTS = schema.Events()
_LONGEST_RUN = 1e10  # seconds; keeps the date within the calendar


@dataclass
class ScriptState:
    """What all of a trial's conversations share."""

    workload: Workload
    seed: str
    last_turn: int
    turn: int = 0
    step: int = 0
    seconds: float = 0
    closed: list[str] = field(default_factory=list)

    def now(self) -> str:
        now = _START + timedelta(seconds=int(min(self.seconds, _LONGEST_RUN)))
        return f"{now:%Y-%m-%d %H:%M:%S} UTC"

    @cached_property
    def tools_used(self) -> list[str]:
        scenario = self.workload.scenario
        return tools_used(scenario.turns) if scenario.tool_style == "native" else []


class ScriptBuilder:
    def __init__(
        self,
        stage: ScriptState,
        name: str,
        writer: TextGenerator,
        workspace: Workspace,
        role: schema.Agent | None,
    ) -> None:
        self.stage, self.name, self.writer, self.workspace = stage, name, writer, workspace
        self.scenario = stage.workload.scenario
        self.inline = self.scenario.tool_style == "inline"
        self.leads = role is None
        self.system, self.system_owner = self.scenario.system, MAIN
        if role and role.system is not None:
            self.system, self.system_owner = role.system, role.name
        self.sections: tuple[Section, ...] = ()
        self.tools: list[Tool] = []
        self.turn = self.own_turns = 0
        self.next = ScriptStep(name)
        own_models = "model" not in stage.workload.ignored
        self.model, self.scale = next(iter(self.scenario.models), "") * own_models, 1.0
        self.history = UneditedHistory(workspace)
        self.edited_inline: list[str] = []
        self.planted: dict[str, int] = {}

    @classmethod
    def leading(cls, stage: ScriptState, lane: int, copy: int) -> Self:
        scenario = stage.workload.scenario
        name = f"lane-{lane}/copy-{copy}" if scenario.fan_out else MAIN
        templates = scenario.imported_from is None
        writer = TextGenerator(
            stage.seed, name, stage.workload.included, stage.now, templates=templates
        )
        if scenario.fan_out:
            writer.define("lane", lane, Varies.BY_LANE)
            writer.define("copy", copy, Varies.BY_COPY)
        for key, path in scenario.paths.items():
            writer.variables[key] = Section(writer.parts(path), name=key, is_path=True)
        actor = cls(stage, name, writer, Workspace(scenario, writer), None)
        declared = {tool.name: actor._tool(tool) for tool in scenario.tools}
        implied = [n for n in stage.tools_used if n not in declared]
        actor._add_tools([*(BUILT_IN_TOOLS.get(n) or Tool(n) for n in implied), *declared.values()])
        return actor

    def play(self) -> Iterator[ScriptStep]:
        yield from self._turns(self.scenario.turns)
        self.stage.closed.append(self.name)

    def _turns(self, turns: Sequence[schema.Turn]) -> Iterator[ScriptStep]:
        for turn in turns:
            for _ in range(turn.repeat):
                if self.leads and self.stage.turn >= self.stage.last_turn:
                    return
                for name, choices in turn.pick.items():
                    self.writer.define(name, self.writer.chance.choice(choices), Varies.BY_CALL)
                self._events(turn)
                yield from self._turns(turn.turns) if turn.turns else self._turn(turn)

    def _turn(self, turn: schema.Turn) -> Iterator[ScriptStep]:
        if self.leads:
            self.turn = self.stage.turn = self.stage.turn + 1
            self.own_turns += 1
            self.writer.define("turn", self.own_turns, Varies.BY_CALL)
        facts = self.scenario.facts
        if said := [self.writer.text(source) for source in turn.user]:
            told = [facts[name].statement for name in turn.plant]
            said[-1] = "\n\n".join([said[-1], *told, *(facts[name].question for name in turn.ask)])
            self._plant(turn.plant)
            self._open(said)
        reminder = self.writer.text(turn.reminder)
        if reminder and not self.inline:
            self._remind(reminder)
        yield from self._steps(turn.steps, ends_turn=turn.interrupted and self.leads)
        if reminder and self.inline:
            self._remind(reminder)
        if not turn.interrupted:
            self._pause(turn.reply_idle)
            self._events(turn.before_reply or _NO_EVENTS)
            self.next.asks = [(facts[name], self.planted.get(name, 0)) for name in turn.ask]
            self.next.recorded, self.next.ends_turn = turn.recorded, self.leads
            needs = self.workspace.paths(turn.needs)
            self.next.uses = self._uses(turn)
            reply, thought = self.writer.text(turn.reply), self.writer.text(turn.reasoning)
            yield self._named(self._reply(reply, thought, needs), turn.id)

    def _steps(self, steps: Sequence[schema.Step], ends_turn: bool = False) -> Iterator[ScriptStep]:
        last_call = max((i for i, step in enumerate(steps) if step.makes_call), default=None)
        for index, step in enumerate(steps):
            self._events(step)
            report = self.writer.text(step.agent.reply) if step.agent else ""
            task = self.writer.text(step.agent.task) if step.agent else ""
            if step.makes_call:
                edited = self.workspace.paths(p for action in step.actions for p in action.edit)
                needs = [] if self.inline else self.history.take_needs(edited)
                versions = self.workspace.versions
                calls, ids = self._act(step, task, report)
                if self.inline:
                    self._learn(calls, ids)
                    self.next.arrives += calls
                    self.edited_inline += edited
                else:
                    self.next.recorded = step.recorded
                    self.next.uses = self._uses(step)
                    self.next.ends_turn = ends_turn and index == last_call
                    said, thought = self.writer.text(step.say), self.writer.text(step.reasoning)
                    taken = self._take(needs, versions, said, thought, calls, ids)
                    yield self._named(taken, step.id)
            if step.agent:
                yield from self._sub_agent(step.agent, task, report)

    def _act(
        self, step: schema.Step, task: str, report: str
    ) -> tuple[list[ToolCall], list[str | None]]:
        """Its calls, and the name that the scenario gives each."""
        batch, first = self.stage.step + 1, len(self.next.arrives) if self.inline else 0
        ids = (f"call_{batch}_{index}" for index in count(first))
        place = {**self._place(), "batch": str(batch)}
        if agent := step.agent:
            arguments = compact_json({"agent": agent.name, "task": task})
            place |= {"id": next(ids), "name": DELEGATE, "label": agent.name}
            return [Command(report, arguments=arguments, **place)], [step.id]
        for action in step.actions:
            self._plant(action.plant)
        perform = self.workspace.perform
        made = [(c, each.id) for each in step.actions for c in perform(each, ids, **place)]
        return [call for call, _ in made], [name for _, name in made]

    def _uses(self, call: schema.Turn | schema.Step) -> list[Quote]:
        return self.history.uses(call.uses) if self.stage.workload.has_uses else []

    def _named(self, step: ScriptStep, name: str | None) -> ScriptStep:
        if isinstance(words := step.results[0], Reply):
            self.history.name(name, words)
        return step

    def _sub_agent(self, agent: schema.Agent, task: str, report: str) -> Iterator[ScriptStep]:
        name = f"{self.name}/{agent.name}-{self.stage.step + 1}"
        helper = ScriptBuilder(self.stage, name, self.writer, self.workspace, agent)
        helper.turn, helper.planted, helper.model = self.turn, self.planted, self.model
        helper._add_tools(self.tools if agent.tools is None else [*map(self._tool, agent.tools)])
        before = self.workspace.versions
        if agent.turns:
            yield from helper._turns(agent.turns)
        else:
            helper._open([task])
            yield from helper._steps(agent.steps)
            yield helper._reply(report, "", ())
        self.stage.closed.append(name)
        # Its edits are not in this history, so those files are no longer known here.
        for path, version in self.workspace.versions.items():
            if version != before.get(path):
                self.history.forget_file(path)

    def _reply(self, text: str, reasoning: str, needed: Sequence[str]) -> ScriptStep:
        needs = self.history.take_needs([*self.edited_inline, *needed])
        self.edited_inline = []
        return self._take(needs, self.workspace.versions, text, reasoning)

    def _take(
        self,
        needs: list[NeededFile],
        versions: Mapping[str, int],
        text: str,
        reasoning: str,
        calls: Sequence[ToolCall] = (),
        ids: Sequence[str | None] = (),
    ) -> ScriptStep:
        """Close the step that has been gathering, with what its call produces."""
        step = self.next
        step.turn, step.number = self.turn, self.stage.step + 1
        step.system, step.needs, step.versions = self._system(), needs, versions
        step.model, step.scale, step.in_sub_agent = self.model, self.scale, not self.leads
        step.essentials = self.history.essentials
        words = Reply(text, reasoning=reasoning, batch=str(step.number), **self._place())
        self._learn(calls, ids)
        step.output = assistant_message([words, *calls])
        if not self.scenario.send_reasoning:
            words = replace(words, reasoning="")
        spoke = words.text or words.reasoning or not calls
        step.results = [scripted(words), *calls] if spoke else [*calls]
        self.next = ScriptStep(self.name)
        self.stage.step += 1
        self.stage.seconds += 1
        return step

    def _learn(self, calls: Sequence[ToolCall], names: Sequence[str | None]) -> None:
        """Take their results into the unedited history."""
        for call, name in zip(calls, names, strict=True):
            self.history.name(name, scripted(call))
        reads, repeats = self.history.learn(calls)
        self.next.reads += reads
        self.next.repeat_reads += repeats

    def _open(self, texts: list[str]) -> None:
        messages = [scripted(User(text, **self._place())) for text in texts]
        self.history.open_turn(messages)
        self.next.arrives += messages
        self.next.drops_reasoning = self.scenario.send_reasoning == "turn"

    def _remind(self, text: str) -> None:
        reminder = scripted(Reminder(text, **self._place()))
        self.history.remind(reminder)
        self.next.arrives.append(reminder)

    def _plant(self, names: Sequence[str]) -> None:
        self.planted |= dict.fromkeys(names, self.stage.step + 1)

    def _events(self, events: schema.Events) -> None:
        self._pause(events.idle)
        self.next.restart |= events.restart
        self._add_tools([*map(self._tool, events.add_tools)])
        if events.compact:
            self._compact(events.compact)
        if ignored := self.stage.workload.ignored & events.model_fields_set:
            events = events.model_copy(update=dict.fromkeys(ignored))
        self.model, self.scale = events.model or self.model, events.scale or self.scale
        if events.found_cached is not None:
            self.next.found_cached = self.next.cache_holds = events.found_cached
        if events.cache_miss is not None:
            self.next.cache_holds, self.next.misses = events.cache_miss, True

    def _compact(self, compaction: schema.Compaction) -> None:
        sources = compaction.summary or (schema.TextSource(tokens=SUMMARY_TOKENS),)
        first_kept = self.stage.step + 1 - compaction.keep_steps
        text = "\n\n".join(map(self.writer.text, sources))
        summary = scripted(Summary(text, turn=self.turn, step=first_kept - 1))
        generated = any(source.tokens for source in sources)
        at_tokens = None if "at_tokens" in self.stage.workload.ignored else compaction.at_tokens
        made = ScriptedCompaction(summary, first_kept, generated, at_tokens, compaction.inherited)
        self.next.compactions.append(made)
        # What has yet to arrive comes after the summary.
        self.history.forget_before(min([first_kept, *(item.step for item in self.next.arrives)]))

    def _add_tools(self, tools: Sequence[Tool]) -> None:
        for tool in tools:
            if all(tool.name != known.name for known in self.tools):
                self.tools.append(tool)
                self.next.new_tools.append(tool)

    def _tool(self, tool: schema.ToolDefinition) -> Tool:
        description = self.writer.text(tool.description, ("tool", tool.name))
        return Tool(tool.name, description, tool.parameters or {})

    def _system(self) -> tuple[Section, ...]:
        def section(index: int) -> Section:
            if self.sections and self.sections[index].volatility < Varies.BY_CALL:
                return self.sections[index]
            return self.writer.section(self.system[index], (self.system_owner, index))

        self.sections = tuple(map(section, range(len(self.system))))
        return self.sections

    def _pause(self, seconds: float) -> None:
        self.next.idle += seconds
        self.stage.seconds += seconds

    def _place(self) -> dict[str, Any]:
        return {"turn": self.turn, "step": self.stage.step + 1}
