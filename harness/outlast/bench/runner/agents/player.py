"""Plays one trial through an agent, and leaves none of the agent's processes or files behind."""

import os

from outlast.bench.audit.auditor import Forgotten
from outlast.bench.external.process import ProgramFailed
from outlast.bench.external.program_file import Program
from outlast.bench.ledger.records import AgentInfo
from outlast.bench.plugins.chain import ArmFailed
from outlast.bench.runner.agents import events
from outlast.bench.runner.agents.conversation import AgentConversation
from outlast.bench.runner.agents.session import AgentSession
from outlast.bench.runner.caller import Caller
from outlast.bench.scenario.script import Round
from outlast.bench.scenario.steps import ScriptStep


class AgentPlayer:
    """Keeps a trial's running agents, and the virtual clock that their conversations share."""

    def __init__(self, program: Program, caller: Caller, warnings: dict[str, None]) -> None:
        self.info = AgentInfo()
        self._program = program
        self._caller = caller
        self._warnings = warnings
        self._clock = 0.0
        self._conversations: dict[str, AgentConversation] = {}
        self._forgotten: dict[str, Forgotten] = {}

    def play_round(self, script_round: Round) -> None:
        for name in script_round.closed:
            self._close(name)
        steps = script_round.steps
        start = self._clock = self._clock + max(step.idle for step in steps)
        for step in steps:
            try:
                self._play(step, start)
            except ProgramFailed as failure:
                arm = self._caller.plan.arm
                raise ArmFailed(arm, str(failure), (step.turn, step.number)) from None

    def close(self) -> None:
        for name in reversed([*self._conversations]):
            self._close(name)

    def _play(self, step: ScriptStep, now: float) -> None:
        conversation = self._conversations.get(step.conversation) or self._open(step)
        try:
            conversation.play(step, now)
        finally:
            sizes = conversation.history.opening_tokens
            if sizes and self.info.opening_tokens is None:
                self.info.opening_tokens, self.info.scenario_opening_tokens = sizes
        self._clock = max(self._clock, conversation.channel.clock)

    def _open(self, step: ScriptStep) -> AgentConversation:
        """Open the step's conversation, in a new agent unless its parent has started it."""
        is_first = step.number == 1
        if is_first:
            self._check_can_start()
        name = step.conversation
        parents = [other for other in self._conversations if name.startswith(f"{other}/")]
        parent = self._conversations[max(parents, key=len)] if parents else None
        is_started = parent is not None and parent.has_started_sub_agent
        if parent and is_started:
            parent.has_started_sub_agent = False
            session = parent.session
        else:
            workspace = parent.session.workspace if parent else None
            session = AgentSession(self._program, self._caller.plan, workspace)
            if workspace:
                self._note(events.SEPARATE_SUB_AGENT)
        conversation = self._conversations[name] = AgentConversation(
            name, self._caller, session, self._forgotten, self._note, is_started_by_agent=is_started
        )
        if is_first:
            self.info.version = session.version()
            if session.workspace and "{{window}}" not in repr(session.file):
                self._note(events.OWN_WINDOW)
        return conversation

    def _check_can_start(self) -> None:
        if os.name != "posix":
            raise ProgramFailed("cannot start: agents need Linux or macOS. On Windows, use WSL")
        if self._program.file.tools and self._caller.resources.replay_source:
            raise ProgramFailed(
                "cannot be replayed or resumed, since a coding agent's prompts hold dates and "
                "scratch paths. Play it in a new run, and compare the two with `outlast check`"
            )

    def _close(self, name: str) -> None:
        conversation = self._conversations.pop(name, None)
        self._caller.end_conversation(name)
        if conversation and not conversation.is_started_by_agent:
            conversation.session.close()

    def _note(self, event: str) -> None:
        self._warnings[event] = None
