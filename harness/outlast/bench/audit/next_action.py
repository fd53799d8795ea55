"""Judges the next action that a real model takes at a step, against the script's.

An answer *agrees* if it calls the script's tool on the same target, with the values that the
script quotes from earlier text. It *fetches* if it asks again for something that its prompt lacks.
Otherwise it *differs*.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from outlast.bench.audit.actions import ToolAction, is_query, words_in_name, words_of
from outlast.bench.audit.audit import all_text_of
from outlast.bench.context.context import Context
from outlast.bench.context.items import FileEdit, FileRead, Item, Reply, ToolCall, once_per_item
from outlast.bench.ledger.spot_check import JudgedAnswer, SpotOutcome
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.endpoints.base import Answer

# A value of more words than this is prose or code, of which only the distinctive words must match.
_MOST_WORDS_IN_A_VALUE = 8
_MOST_CHARACTERS_STORED = 1_000
# Calling a tool again fetches something only if the tool looks things up. Its name is the evidence.
_LOOK_UP_WORDS = {
    "describe", "fetch", "find", "get", "glob", "grep", "list", "load", "look", "lookup", "ls",
    "query", "read", "retrieve", "search", "show", "view",
}  # fmt: skip


class _QuotedValue(NamedTuple):
    """Something that a scripted call takes from earlier text."""

    key: str
    """The argument that holds it."""
    words: str

    def is_in(self, action: ToolAction) -> bool:
        return any(self.words in words_of(value) for value in action.values_for(self.key))


class _ScriptedAction(NamedTuple):
    action: ToolAction
    quoted: list[_QuotedValue]

    def is_matched_by(self, action: ToolAction) -> bool:
        has_values = all(value.is_in(action) for value in self.quoted)
        return has_values and action.has_target_of(self.action)


@dataclass(frozen=True)
class NextAction:
    """A step at which a model is asked for its next action, with the two prompts to ask with."""

    step: ScriptStep
    prompt: Context
    """The arm's prompt, without any re-fetch that the simulation has assumed."""
    whole: Context
    """The whole history, which is the control's prompt."""

    @property
    def expected(self) -> str:
        """The script's tool calls, in short."""
        return _in_short(f"{name} {arguments}" for _, name, arguments in self.step.output.calls)

    @cached_property
    def missing_values(self) -> list[str]:
        """The words of each value that the step quotes and the arm's prompt lacks."""
        quoted = [value.words for scripted in self._scripted for value in scripted.quoted]
        return [words for words in quoted if not _is_anywhere_in(self.prompt, words)]

    def judge(self, answer: Answer, *, is_control: bool) -> JudgedAnswer | None:
        """Return how an answer compares with the script, or None if the call gave none."""
        reply = answer.reply
        if answer.status != "ok" or reply is None:
            return None
        actions = [ToolAction(name, arguments) for _, name, arguments in reply.calls]
        fetches = [action for action in actions if not is_control and self._fetches(action)]
        outcome: SpotOutcome = "differed"
        if self._agrees(actions, fetches):
            outcome = "agreed"
        elif fetches and not any(self._is_guess(action, fetches) for action in actions):
            outcome = "fetched"
        elif answer.cut and (actions or not reply.text.strip()):
            outcome = "cut_off"
        calls = [f"{action.tool} {action.arguments}" for action in actions]
        return JudgedAnswer(outcome, _in_short(calls or [reply.text]))

    @cached_property
    def _scripted(self) -> list[_ScriptedAction]:
        actions = [ToolAction.of(call) for call in self.step.results if isinstance(call, ToolCall)]
        return [_ScriptedAction(action, [*self._quoted_by(action)]) for action in actions]

    def _quoted_by(self, action: ToolAction) -> Iterator[_QuotedValue]:
        """Yield the values that a scripted call takes from the history, apart from its files."""
        for key, value, is_free_text in _values_to_check(action):
            words = words_of(value)
            if not is_free_text and words.strip() and _was_read_in(self.whole, words):
                yield _QuotedValue(key, words)
                continue
            for word in map(words_of, _distinctive_words(value)):
                # Digits that are only a part of a number, as in 1.105, are no word of the value.
                if word in words and _is_anywhere_in(self.whole, word):
                    yield _QuotedValue(key, word)

    def _agrees(self, actions: Sequence[ToolAction], fetches: Sequence[ToolAction]) -> bool:
        """Return whether the answer makes the script's call.

        Of several parallel calls one will do, since a model may make them in turn. It must be one
        that quotes something, if any does, and none of the others may be made wrongly.
        """
        made = [call for call in self._scripted if any(map(call.is_matched_by, actions))]
        telling = [call for call in self._scripted if call.quoted] or self._scripted
        left_out = {call.action.tool for call in self._scripted if call not in made}
        return any(call in made for call in telling) and not any(
            action.tool in left_out and self._is_guess(action, fetches) for action in actions
        )

    def _is_guess(self, action: ToolAction, fetches: Sequence[ToolAction]) -> bool:
        """Return whether the call uses a tool of the script's, but neither rightly nor to fetch."""
        same_tool = [call for call in self._scripted if call.action.tool == action.tool]
        is_right = any(call.is_matched_by(action) for call in same_tool)
        return bool(same_tool) and not is_right and action not in fetches

    def _fetches(self, action: ToolAction) -> bool:
        """Return whether the call asks for something that the arm has taken out of the prompt."""
        if self._follows_the_arms_pointer(action):
            return True
        return any(
            self._would_bring_back(action, earlier) and not self._holds(earlier)
            for earlier in self.whole.of(ToolCall)
        )

    def _would_bring_back(self, action: ToolAction, earlier: ToolCall) -> bool:
        """Return whether the call looks an earlier result up again.

        A model that lacks an id may copy an old call instead, and so refund the same order twice.
        That is no fetch, although the old call's result has gone too.
        """
        if isinstance(earlier, FileRead | FileEdit):
            paths = ToolAction.of(earlier).paths
            if _is_look_up(action) and any(map(action.names_path, paths)):
                return True
        if isinstance(earlier, FileEdit) or not action.has_target_of(ToolAction.of(earlier)):
            return False
        is_quoted = any(earlier.text == quote.source.text for quote in self.step.uses)
        if is_quoted or any(words in _words_read(earlier) for words in self.missing_values):
            return True
        replaces_the_step = bool(self.missing_values) and any(
            (call.action.tool, call.action.program) == (action.tool, action.program)
            for call in self._scripted
        )
        may_repeat = isinstance(earlier, FileRead) or bool(action.commands) or _is_look_up(action)
        return may_repeat and not replaces_the_step

    def _holds(self, earlier: ToolCall) -> bool:
        """Return whether the arm's prompt has a call's result, and if it is an edit, its change."""
        texts = [earlier.text.strip(), *([earlier.arguments] * isinstance(earlier, FileEdit))]
        return all(any(text in all_text_of(item) for item in self.prompt.items) for text in texts)

    def _follows_the_arms_pointer(self, action: ToolAction) -> bool:
        """Return whether the call uses a tool that the arm added, or reads a path that it left."""
        scripted_tools = {tool.name for tool in self.whole.tools}
        if action.tool not in scripted_tools:
            return any(tool.name == action.tool for tool in self.prompt.tools)
        paths = [path for path in action.named_paths if "/" in path and " " not in path]
        return _is_look_up(action) and any(
            any(path in item.text for item in self.prompt.items if not item.intact)
            and not _is_anywhere_in(self.whole, words_of(path))
            for path in paths
        )


def _values_to_check(action: ToolAction) -> Iterator[tuple[str, str, bool]]:
    """Yield each argument's name and value that may be a quotation, and if it is free text.

    A file is its call's target, and which of its lines are read is no quotation. Nor is the
    description that goes with a shell command.
    """
    if action.commands:
        for word in (word for command in action.commands for word in command[1:]):
            is_a_path = re.search(r"\w[./]\w", word) and not action.paths
            yield "", word, not is_a_path
        return
    for key, values in action.values.items():
        for value in values:
            is_prose = len(value.split()) > _MOST_WORDS_IN_A_VALUE or is_query(key)
            if not action.paths:
                yield key, value, is_prose
            elif not (value.isdigit() or any(value.endswith(path) for path in action.paths)):
                yield key, value, True


def _distinctive_words(text: str) -> list[str]:
    """Return the names and numbers that a model would hardly write unless it had read them."""
    from outlast.bench.audit.quote_matching import is_distinctive

    words = dict.fromkeys(re.findall(r"\w+", text))
    return [word for word in words if is_distinctive(word.encode())]


def _is_look_up(action: ToolAction) -> bool:
    if action.commands:
        return action.runs_a_reader
    return not _LOOK_UP_WORDS.isdisjoint(words_in_name(action.tool))


def _was_read_in(context: Context, words: str) -> bool:
    """Return whether the words are in text that the model was given, and did not write itself."""
    read = (item for item in context.items if not isinstance(item, Reply))
    return any(words in _words_read(item) for item in read) or words in words_of(context.system)


def _is_anywhere_in(context: Context, words: str) -> bool:
    in_items = any(words in _all_words(item) for item in context.items)
    return in_items or words in words_of(context.system)


@once_per_item
def _words_read(item: Item) -> str:
    return words_of(item.text)


@once_per_item
def _all_words(item: Item) -> str:
    rest = all_text_of(item).removeprefix(item.text)
    return _words_read(item) + (words_of(rest) if rest else "")


def _in_short(texts: Iterable[str]) -> str:
    text = "; ".join(" ".join(text.split()) for text in texts)
    return text if len(text) <= _MOST_CHARACTERS_STORED else f"{text[:_MOST_CHARACTERS_STORED]}..."
