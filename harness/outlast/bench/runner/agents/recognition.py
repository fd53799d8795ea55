"""Tells the script's next step from an agent's other calls, such as summaries and titles.

A call is the step only if two things hold. It goes on with the conversation: it brings the user's
new message, the results of the model's last calls, or a summary that the model has just written.
And nothing in it asks the model for something else.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from outlast.bench.context.context import Context
from outlast.bench.external.program_file import ProgramFile
from outlast.bench.runner.agents.sent_prompt import PromptReader
from outlast.bench.runner.agents.side_replies import wanted_json
from outlast.bench.runner.agents.texts import first_words, last_words, quotes
from outlast.io.read.fields import at
from outlast.llm.prompt.messages import SYSTEM_ROLES, Message, Request

CallKind = Literal["step", "summary", "ping", "side"]

_ASKS_FOR_SUMMARY = r"summar|compact|compress|condens|recap|hand-?off|checkpoint|snapshot"
# A word such as "compacted" reports what has happened, and asks for nothing.
_ASKS = re.compile(rf"\b(?:(?P<summary>{_ASKS_FOR_SUMMARY})(?!\w*ed\b)|title\b)", re.IGNORECASE)
_COMMANDS = re.compile(r"\b(?:(?P<summary>summari[sz]e)|title)\b", re.IGNORECASE)
_TAGGED_REMINDER = re.compile(r"<(system-[\w-]+)>.*?</\1>", re.DOTALL)
# A system prompt says what it is for within this many characters.
_PURPOSE_CHARACTERS = 200
# A call of unknown purpose that sends this many characters is taken to ask for a summary.
_LONG_TRANSCRIPT = 8_000


@dataclass(frozen=True)
class AwaitedStep:
    """What the next step's call will bring: a new message, or else the results of these calls."""

    message: str | None = None
    call_ids: frozenset[str] = frozenset()
    results: tuple[str, ...] = ()


class CallRecogniser:
    """Sorts the calls of one conversation."""

    def __init__(self, file: ProgramFile, reader: PromptReader) -> None:
        self._file = file
        self._reader = reader
        self._steps_have_tools = False
        self._last_step: Request | None = None
        self._limit_shrinks = file.tools is not None
        """Whether the agent may lower its output limit as the window fills, in the end to 1."""
        self._told_system = ""
        """The scenario's system prompt, if the agent has been given it."""
        self._summaries: list[str] = []
        """An excerpt of each summary that the model has written."""
        self._unused_summaries: list[str] = []
        self._summary_instructions: set[str] = set()

    def kind_of(self, request: Request, awaited: AwaitedStep | None) -> CallKind:
        """Return what a call is for. With no step `awaited`, it cannot be a step."""
        last_text = request.messages[-1].text
        goes_on = awaited is not None and self._goes_on(request, awaited)
        # A step too may ask for one token, if the agent has run out of room.
        if request.output_limit == 1 and not (self._limit_shrinks and goes_on):
            return "ping"
        if self._file.summary_calls and re.search(self._file.summary_calls, last_text):
            return "summary"
        if self._file.side_calls and re.search(self._file.side_calls, last_text):
            return "side"
        added = self._added_text(request, awaited)
        if asked := self._asked_for(request, awaited, added):
            return asked
        if awaited and goes_on and self._is_like_a_step(request, awaited, added):
            return "step"
        is_long = sum(len(message.text) for message in request.messages) > _LONG_TRANSCRIPT
        is_about_history = not request.tools or bool(added and self._forbids_tools(request))
        return "summary" if is_long and is_about_history and not wanted_json(request) else "side"

    def had_added_text(self, request: Request, awaited: AwaitedStep) -> bool:
        """Return whether a step's call ended in words of the agent, and so may have been none."""
        return bool(self._added_text(request, awaited))

    def note_turn(self, told: Context, *, is_coding_agent: bool) -> None:
        """Take in the system prompt and the tools that the scenario has for a new turn."""
        self._told_system = "" if is_coding_agent else told.system
        if self._last_step is None:
            self._steps_have_tools = is_coding_agent or bool(told.tools)

    def note_step(self, request: Request) -> None:
        last_limit = self._last_step.output_limit if self._last_step else None
        self._limit_shrinks |= 0 < (request.output_limit or 0) < (last_limit or 0)
        self._last_step = request
        self._steps_have_tools = bool(request.tools)
        self._unused_summaries = [
            summary
            for summary in self._unused_summaries
            if not _any_holds(request.messages, summary)
        ]

    def note_summary(self, request: Request, summary: str) -> None:
        """Remember a summary and the words that asked for it, to know both again."""
        self._summaries.append(first_words(summary))
        self._unused_summaries.append(self._summaries[-1])
        self._summary_instructions.add(request.messages[-1].parts[-1][0])

    def _asked_for(
        self, request: Request, awaited: AwaitedStep | None, added: str
    ) -> Literal["summary", "side"] | None:
        """Return what the call's own words ask for, if that is a summary or a title."""
        if added and request.messages[-1].parts[-1][0] in self._summary_instructions:
            return "summary"
        if request.tools and self._has_unused_summary(request):
            return None  # The notes after a compaction speak of the summary, and ask for none.
        is_first_with_tools = request.tools and self._last_step is None
        has_own_system = not (is_first_with_tools or self._has_usual_system(request))
        system = _system_of(request) if has_own_system else ""
        matches = (
            _ASKS.search(system[:_PURPOSE_CHARACTERS] if request.tools else system),
            _ASKS.search(added),
            _COMMANDS.search(self._lead_in(request, awaited)),
        )
        for match in filter(None, matches):
            if not match["summary"]:
                return "side"
            if self._last_step:  # There is nothing to summarise before the first step.
                return "summary"
        return None

    def _lead_in(self, request: Request, awaited: AwaitedStep | None) -> str:
        """Return the start of any new words that stand before the user's, in the same text."""
        text = _TAGGED_REMINDER.sub("", request.messages[-1].parts[-1][0])
        if not (awaited and awaited.message) or self._holds_summary(text):
            return ""
        before, found, _ = text.partition(first_words(awaited.message))
        lead_in = before[:_PURPOSE_CHARACTERS] if found else ""
        was_in_a_step = self._last_step and _any_holds(
            self._last_step.messages, first_words(lead_in)
        )
        return "" if was_in_a_step else lead_in

    def _added_text(self, request: Request, awaited: AwaitedStep | None) -> str:
        """Return what the agent has put after the last text of the script or of the model."""
        message = awaited.message.strip() if awaited and awaited.message else ""
        added: list[str] = []
        for sent in _since_last_reply(request):
            for text, _ in sent.parts:
                if sent.role == "tool":
                    added = []
                elif message and quotes(text, message):
                    _, ending, rest = text.rpartition(last_words(message))
                    added = [rest] if ending else []
                elif self._holds_summary(text) and request.tools:
                    added = []
                else:
                    # A long system message lists skills and such, which may well mention summaries.
                    added.append(text[:_PURPOSE_CHARACTERS] if sent.role in SYSTEM_ROLES else text)
        return _TAGGED_REMINDER.sub("", "\n".join(added)).strip()

    def _goes_on(self, request: Request, awaited: AwaitedStep) -> bool:
        """Return whether the call brings what the step awaits, or a summary in its place."""
        if self._has_unused_summary(request):
            return True
        recent = _since_last_reply(request)
        if awaited.message is not None:
            return any(quotes(sent.text, awaited.message) for sent in recent)
        calls = (call for sent in request.messages for call in sent.calls)
        if any(self._reader.scripted_id(*call) in awaited.call_ids for call in calls):
            return True
        # Some agents write their whole history into one message.
        return any(quotes(sent.text, result) for sent in recent for result in awaited.results)

    def _is_like_a_step(self, request: Request, awaited: AwaitedStep, added: str) -> bool:
        """Return whether the call is made in the way that this agent's steps are."""
        if wanted_json(request):
            return False
        if self._steps_have_tools and not request.tools:
            # An agent may take the tools away to force a reply, but then it changes nothing else.
            last_text = request.messages[-1].text.strip()
            is_unchanged = awaited.message is None or last_text == awaited.message.strip()
            return self._has_usual_system(request) and is_unchanged and not added
        if self._last_step is None:
            return True
        if not self._has_usual_system(request):
            return False
        if not added:
            return True
        compared = ("model", "stream", "max_tokens", "max_completion_tokens")
        before, now = self._last_step.params, request.params
        # After a compaction, an agent that fits its output limit to the window has another limit.
        is_made_alike = all(before.get(name) == now.get(name) for name in compared)
        is_usual = is_made_alike or self._has_unused_summary(request)
        return is_usual and not self._forbids_tools(request)

    def _has_usual_system(self, request: Request) -> bool:
        """Return whether the system prompt is that of a step, though parts of it may differ."""
        system = _system_of(request)
        usual = _system_of(self._last_step) if self._last_step else self._told_system
        if system == usual or self._holds_summary(system) or quotes(system, self._told_system):
            return True
        if self._last_step and not usual:
            return bool(request.tools)
        return quotes(_without_digits(system), _without_digits(usual))

    def _holds_summary(self, text: str) -> bool:
        return any(summary in text for summary in self._summaries)

    def _has_unused_summary(self, request: Request) -> bool:
        return any(_any_holds(request.messages, summary) for summary in self._unused_summaries)

    @staticmethod
    def _forbids_tools(request: Request) -> bool:
        choice = request.params.get("tool_choice")
        return "none" in (choice, at(choice, "type")) or at(choice, "mode") == "NONE"


def _since_last_reply(request: Request) -> Sequence[Message]:
    """Return the messages after the model's last one, or else all but the system prompt."""
    messages = request.messages
    replies = [index for index, message in enumerate(messages) if message.role == "assistant"]
    return messages[replies[-1] + 1 if replies else request.system_length :]


def _system_of(request: Request) -> str:
    return "\n".join(message.text for message in request.messages[: request.system_length])


def _without_digits(text: str) -> str:
    """Return the text without the dates and counters that change from call to call."""
    return re.sub(r"\d+", "", text)


def _any_holds(messages: Sequence[Message], excerpt: str) -> bool:
    return any(excerpt in message.text for message in messages)
