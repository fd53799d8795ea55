"""Holds what a filter and a proxy share as arms: their process, and the calls that it makes."""

import os
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from queue import SimpleQueue
from typing import Any

from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context, Tool, VerbatimTool
from outlast.bench.context.render import Renderer
from outlast.bench.external.placeholders import fill
from outlast.bench.external.process import ProgramFailed, ProgramProcess
from outlast.bench.external.program_file import Program
from outlast.bench.external.scratch import Scratch
from outlast.bench.external.upstream import ProgramCall, serving
from outlast.bench.plugins.arm_part import ProgramHost
from outlast.bench.plugins.messages.message_view import InvalidResult, MessageView
from outlast.bench.plugins.messages.messages_arm import MessagesArm, with_marked_lifetime
from outlast.io.read.fields import at
from outlast.llm.prompt.messages import Message, Request, json_bytes
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.server_protocol import RequestRefused

_NO_PARAMETERS = {"type": "object", "properties": {}}


class ProgramArm(MessagesArm):
    """A program as the arm of one conversation. It starts at the first call, and needs `close`."""

    reads_stdout: bool
    """Whether the program's stdout is part of its protocol."""

    def __init__(self, program: Program, settings: Mapping[str, object], host: ProgramHost) -> None:
        super().__init__()
        self.program = program
        self.host = host
        self.values = program.values(settings)
        """The value of each placeholder. Some are added only as the program starts."""
        self.resources = ExitStack()
        self._process: ProgramProcess | None = None
        self._renderer = Renderer()
        self._deadline = 0.0

    @property
    def process(self) -> ProgramProcess:
        assert self._process, "The program starts at the conversation's first call."
        return self._process

    @abstractmethod
    def exchange(self, request: Request, view: MessageView, env: Env) -> Request:
        """Give the program a call's whole history, and return what it makes of that."""

    def rewrite(
        self, view: MessageView, env: Env
    ) -> tuple[Sequence[Message] | None, Sequence[Message]]:
        given = Request(tuple(view.messages), self._renderer.tools(view.context))
        with self.reporting_failure():
            if self._process is None:
                self.start(env)
            result = self.exchange(given, view, env)
        view.context = self.with_tools_and_lifetime(view.context, result)
        return result.messages if self.carries else None, result.messages

    def note_answer(self, reply: Message, usage: Usage, env: Env) -> None:
        """Take in the model's answer to the call that this arm has just shaped."""

    def close(self) -> None:
        """End the program and its descendants, and remove its scratch folder."""
        self.resources.close()

    def start(self, env: Env) -> None:
        """Start the program, with a scratch HOME and an address at which it finds the model."""
        file = self.program.file
        if os.name != "posix":
            raise ProgramFailed("cannot start: programs need Linux or macOS. On Windows, use WSL")
        inbox: SimpleQueue[object] = SimpleQueue()
        upstream = self.resources.enter_context(serving(self.host.model, inbox.put))
        scratch = self.resources.enter_context(closing(Scratch()))
        self.values |= scratch.values(upstream, self.host.model, env.limit)
        scratch.write_files(self.program, self.values)
        environment = scratch.environment(
            self.program, self.values, key_variable=self.host.key_variable
        )
        has_own_timeout = "timeout" in file.model_fields_set
        process = ProgramProcess(
            [fill(word, self.values) for word in file.command],
            folder=self.program.folder,
            environment=environment,
            scratch=scratch,
            timeout=file.timeout if has_own_timeout else min(file.timeout, self.host.timeout),
            quiet=file.quiet,
            reads_stdout=self.reads_stdout,
            inbox=inbox,
        )
        self._process = self.resources.enter_context(closing(process))

    @contextmanager
    def reporting_failure(self) -> Iterator[None]:
        """Turn a failure of the program into the error that ends its trial."""
        try:
            yield
        except EOFError:
            raise InvalidResult(str(self.process.ended())) from None
        except ProgramFailed as failure:
            raise InvalidResult(str(failure)) from None

    def restart_timer(self) -> None:
        """Give the program its whole `timeout` for what it is asked next."""
        self._deadline = time.monotonic() + self.process.timeout
        self.process.mark_progress()

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def charge(self, call: ProgramCall) -> None:
        """Answer a call as one of the arm's own. The model's time is not held against the arm."""
        started = time.monotonic()
        try:
            call.answer(self.llm.answer(call.protocol.read_request(call.body, call.headers, {})))
        except RequestRefused as refusal:
            call.refuse(refusal)
        self._deadline += time.monotonic() - started

    def with_tools_and_lifetime(self, context: Context, result: Request) -> Context:
        """Return the context with the result's tools, and the cache lifetime that it asks for."""
        if result.tools is not self._renderer.tools(context):
            definitions = result.tools.body if result.tools else []
            context = context.with_tools(_as_tool(tool, context.tools) for tool in definitions)
        return with_marked_lifetime(context, result)


def _as_tool(definition: Any, given: Sequence[Tool]) -> Tool:
    """Return a definition that a program wrote as a tool, which keeps every field."""
    function = at(definition, "function") or at(definition, "custom") or definition
    name = at(function, "name") or at(definition, "type")
    description = at(function, "description") or ""
    if not isinstance(name, str) or name == "function" or not isinstance(description, str):
        raise InvalidResult(
            f"returned the tool {json_bytes(definition).decode()[:80]}, which is not in OpenAI's "
            'form. Write it as {"type": "function", "function": {"name": …}}'
        )
    parameters = at(function, "parameters") or {}
    if parameters == _NO_PARAMETERS and any(t.name == name and not t.parameters for t in given):
        parameters = {}  # We wrote that schema, so the audit must not take it for an edit.
    return VerbatimTool(name, description, parameters, json_bytes(definition))
