"""Runs a filter as an arm: a program that reads and writes one line of JSON for each call."""

import codecs
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from outlast.bench.context.arm import Env
from outlast.bench.external.forwarded import unless_reordered
from outlast.bench.external.program_file import Program
from outlast.bench.external.upstream import ProgramCall
from outlast.bench.plugins.arm_part import ProgramHost
from outlast.bench.plugins.messages.message_view import MessageView
from outlast.bench.plugins.programs.program_arm import ProgramArm
from outlast.llm.prompt.messages import Message, Request, Tools, json_bytes
from outlast.llm.prompt.validity import shape_fault

_MEANT_AS_ANSWER = re.compile(rb'\s*\{.*?"messages"\s*:', re.DOTALL)
_SECONDS_AFTER_STRAY_LINE = 10
"""How long a filter may be silent after a line that was no answer, unless it sets `timeout`."""
_PROTOCOL = 'Answer each line with one line, {"messages": […]}, and print all else to stderr'


class _Answer(msgspec.Struct):
    """A filter's answer, with each message left as JSON, since most have been seen before."""

    messages: list[msgspec.Raw]
    tools: Any = None


class FilterArm(ProgramArm):
    """Runs a filter as the arm of one conversation."""

    reads_stdout = True
    how_to_set_carry = "add `carry: true` to its file; if not, `carry: false`"

    def __init__(self, program: Program, settings: Mapping[str, object], host: ProgramHost) -> None:
        super().__init__(program, settings, host)
        self.set_carry(program.file.carry)
        self._last_answer: dict[bytes, Message] = {}
        """The messages of the last answer, by the JSON that the filter wrote for them."""

    def exchange(self, request: Request, view: MessageView, env: Env) -> Request:
        self._take_leftovers()
        self.process.send_line(request.json() if request.tools else request.json(tools=[]))
        answer = self._decode(self._wait_for_answer())
        messages = self._messages_of(answer, request.messages)
        if answer.tools is None:
            return Request(messages, request.tools)
        if not isinstance(answer.tools, list):
            raise self.process.failure("answered with `tools` that is not a list", _PROTOCOL)
        return Request(messages, Tools.of(answer.tools) if answer.tools else None)

    def _take_leftovers(self) -> None:
        """Deal with what came since the last answer. A second answer would pass for the next."""
        while (event := self.process.receive(0)) is not None:
            if self._is_answer(event) and self._last_answer:
                raise self.process.failure("answered twice to one line", _PROTOCOL)

    def _wait_for_answer(self) -> bytes:
        self.restart_timer()
        has_own_timeout = "timeout" in self.program.file.model_fields_set
        printed_stray_line = False
        while self.seconds_left > 0:
            wait = self.seconds_left
            if printed_stray_line and not has_own_timeout:
                wait = min(wait, _SECONDS_AFTER_STRAY_LINE)
            if (event := self.process.receive(wait)) is None:
                break
            if isinstance(event, bytes):
                event = event.removeprefix(codecs.BOM_UTF8)  # .NET opens its output with one.
            if self._is_answer(event):
                assert isinstance(event, bytes)
                return event
            printed_stray_line = isinstance(event, bytes)
        if printed_stray_line:
            raise self.process.failure("printed a line that is no answer, and no more", _PROTOCOL)
        raise self.process.timed_out("answer", "Check that it flushes stdout after each line.")

    def _is_answer(self, event: object) -> bool:
        """Whether the event is meant as an answer. Any other event is dealt with here."""
        if isinstance(event, ProgramCall):
            self.charge(event)
        elif isinstance(event, bytes):
            if _MEANT_AS_ANSWER.match(event):
                return True
            self.process.pass_on(event)
        return False

    def _decode(self, line: bytes) -> _Answer:
        try:
            try:
                return msgspec.json.decode(line, type=_Answer)
            except msgspec.ValidationError:
                raise
            except msgspec.DecodeError:
                # msgspec refuses a lone surrogate, which cutting a text in JavaScript can leave.
                data = json.loads(line)
                raw = [msgspec.Raw(json_bytes(message)) for message in data["messages"]]
                return _Answer(raw, data.get("tools"))
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            self.process.pass_on(line[:200])
            raise self.process.failure(f"gave a malformed answer: {error}", _PROTOCOL) from None

    def _messages_of(self, answer: _Answer, given: Sequence[Message]) -> tuple[Message, ...]:
        """Return the answer's messages. Only those that are new in it are parsed."""
        written = list(map(bytes, answer.messages))
        known = {text: self._last_answer.get(text) for text in written}
        given_by_key: dict[str, Message] = {}
        for index, text in enumerate(written):
            if known[text] is None:
                given_by_key = given_by_key or {message.key: message for message in given}
                known[text] = self._parse_message(index, text, given_by_key)
        self._last_answer = {text: message for text, message in known.items() if message}
        return tuple(map(self._last_answer.__getitem__, written))

    def _parse_message(self, index: int, text: bytes, given: Mapping[str, Message]) -> Message:
        body = json.loads(text.decode(errors="replace"))
        if fault := shape_fault(body):
            problem = f"returned an invalid request: message {index} {fault}"
            raise self.process.failure(problem, "Keep each message in OpenAI's form")
        message = Message.of(body)
        return unless_reordered(message, given.get(message.key))
