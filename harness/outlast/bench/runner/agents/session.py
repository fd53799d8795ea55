"""Runs one agent, with its scratch HOME and its server, and delivers its calls in order."""

import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from queue import SimpleQueue

from outlast.bench.external.placeholders import fill
from outlast.bench.external.process import ProgramFailed, ProgramProcess
from outlast.bench.external.program_file import Program
from outlast.bench.external.scratch import Scratch
from outlast.bench.external.upstream import ProgramCall
from outlast.bench.runner.agents.drivers import DRIVERS
from outlast.bench.runner.agents.server import TOOL_ROUTE, AgentServer
from outlast.bench.runner.agents.workspace import AgentWorkspace
from outlast.bench.runner.planning.trial_plan import TrialPlan
from outlast.bench.runner.settings import Settings
from outlast.llm.prompt.counting import counter_for
from outlast.llm.providers.dialect import DEFAULT_MODEL

_VERSION_NUMBER = re.compile(rb"\d+\.\d+[\w.+-]*")
_OWN_AGENT_HINT = 'It must call OUTLAST_BASE_URL, and print {"done": true} when a turn is over.'


class AgentSession:
    """An agent that serves one conversation, and the sub-agents that it starts by itself.

    A coding agent works in `workspace`, or else in a new one. `close` leaves nothing behind.
    """

    def __init__(
        self, program: Program, plan: TrialPlan, workspace: AgentWorkspace | None = None
    ) -> None:
        self.file = file = program.file
        self.model = file.model or plan.provider.model or DEFAULT_MODEL
        """The model that the agent is told it has."""
        self.is_in_turn = False
        is_timeout_given = plan.settings.timeout != Settings.timeout
        self._timeout = plan.settings.timeout if is_timeout_given else file.timeout
        self.server = AgentServer(counter_for(plan.provider.tokens))
        self._inbox: SimpleQueue[object] = SimpleQueue()
        """What the newest process has printed, and its calls, in the order of their arrival."""
        with ExitStack() as stack:
            self._scratch = scratch = Scratch()
            stack.callback(scratch.close)
            upstream = stack.enter_context(self.server.serving(self.model, self._hand_over))
            self._values = program.values(dict(plan.arm.parts[0].settings))
            self._values |= scratch.values(upstream, self.model, self._window(plan.limit))
            scratch.write_files(program, self._values)
            self._environment = scratch.environment(
                program,
                self._values,
                key_variable=plan.provider.api_key_env,
                inherit=not file.tools,
            )
            self.workspace = workspace
            if file.tools:
                self.workspace = workspace or AgentWorkspace(scratch.root, plan.workload.scenario)
                user_path = self._environment.get("PATH", os.defpath)
                self._environment["PATH"] = f"{self.workspace.commands}{os.pathsep}{user_path}"
            else:
                self._environment["OUTLAST_TOOL_URL"] = upstream + TOOL_ROUTE
            self._program_folder = program.folder
            self._folder = self.workspace.folder if self.workspace else program.folder
            self.driver = DRIVERS[file.driver](file, self._launch, self._folder)
            stack.callback(self.driver.stop, keep_session=False)
            self._resources = stack.pop_all()

    def version(self) -> str | None:
        """Run the file's `version` command, and return the number that it prints, if any."""
        if not self.file.version:
            return None
        process = self._launch(self.file.version)
        deadline = time.monotonic() + self._timeout
        try:
            while time.monotonic() < deadline:
                line = process.receive(deadline - time.monotonic())
                if isinstance(line, bytes) and (number := _VERSION_NUMBER.search(line)):
                    return number[0].decode()
            raise process.timed_out("print its version")
        except EOFError:
            return None
        finally:
            process.close()

    def start_turn(self, **values: object) -> None:
        """Give the agent the user's message, in `user`, with any other values of its prompt."""
        self.is_in_turn = True
        self.driver.start_turn({**self._values, **values})

    def next_call(self) -> ProgramCall | None:
        """Wait for the agent's next call to the model. Return None if it ends the turn instead."""
        process = self.driver.process
        process.mark_progress()
        deadline = time.monotonic() + self._timeout
        while self.is_in_turn:
            try:
                event = process.receive(deadline - time.monotonic())
            except EOFError:
                self.driver.on_exit()
                break
            if isinstance(event, ProgramCall) and not event.is_abandoned:
                return event
            if isinstance(event, bytes) and self.driver.ends_turn(event):
                break
            if event is None or time.monotonic() > deadline:
                hint = "" if self.workspace else _OWN_AGENT_HINT
                raise process.timed_out("call the model or end its turn", hint)
        self.is_in_turn = False
        return None

    def failure(self, problem: str, next_step: str) -> ProgramFailed:
        """End the agent, and return an error with the problem and the agent's last lines."""
        return self.driver.process.failure(problem, next_step)

    def close(self) -> None:
        self._resources.close()

    def _window(self, limit: int) -> int:
        chosen = self._values.get(self.file.window_setting or "")
        return min(limit, chosen) if isinstance(chosen, int) else limit

    def _launch(self, command: Sequence[str]) -> ProgramProcess:
        name, *arguments = (fill(word, self._values) for word in command)
        environment: Mapping[str, str] = self._environment
        if "/" in name:
            name = str(self._program_folder / name)
        elif self.file.install and not shutil.which(name, path=environment.get("PATH")):
            raise ProgramFailed(
                f"needs `{name}`, which is not on PATH. Install it with `{self.file.install}`"
            )
        self._inbox = SimpleQueue()
        return ProgramProcess(
            [name, *arguments],
            folder=self._folder,
            environment=environment,
            scratch=self._scratch,
            timeout=self._timeout,
            quiet=self.file.quiet,
            inbox=self._inbox,
        )

    def _hand_over(self, call: ProgramCall) -> None:
        self._inbox.put(call)
