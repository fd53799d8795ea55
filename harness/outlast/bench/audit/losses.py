"""Tracks what an arm has taken out of a conversation.

There are two degrees. Text is *dropped* if the prompt lacks it but the agent can work on, as with
old tool output. Something is *lost* if a call cannot do without it, as with the user's request.
What a summary stands for is not lost.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

from outlast.bench.audit.audit import Audit
from outlast.bench.audit.refetch import missing_files, undelivered_quotes
from outlast.bench.audit.summaries import SummaryTracker
from outlast.bench.audit.tools import ScriptedTools
from outlast.bench.context.context import Context
from outlast.bench.context.items import (
    Command,
    FileEdit,
    FileRead,
    Item,
    Reminder,
    Reply,
    Summary,
    ToolCall,
    User,
    Verbatim,
)
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.prompt.difference import canonical

# The model must get to see this many tokens of a new output that is longer.
_LEAST_NEW_OUTPUT = 500
# An arm that cuts to that size may end up a few tokens short, as its cut falls inside a token.
_CUT_SLACK = 5
# From this share of the window on, an arm has reason to drop replies.
_NEARLY_FULL = 0.75
_REPLIES = "replies"
_PARTS_OF_A_TEXTLESS_REPLY = {"reasoning", "arguments"}


class LossTracker:
    """Finds what the prompts of one conversation have dropped, and what they have lost."""

    def __init__(self, count_tokens: Callable[[str], int], summaries: SummaryTracker) -> None:
        self.dropped: tuple[str, ...] = ()
        """The kinds of text that have been dropped or shortened so far."""
        self.dropped_replies_early = False
        """Whether replies have been dropped, and not summarised, while the window had room."""
        self.wasted_summary = False
        """Whether the arm has paid for a summary that does not stand for what it removed."""
        self._summaries = summaries
        self._summaries_judged = 0
        self._count_tokens = count_tokens
        self.tools = ScriptedTools()
        self._unseen: set[Item] = set()
        """The items that have arrived since the model was last called."""
        self._reasoning_kept_from = 0
        """The step before which the script itself has dropped all reasoning."""
        self._dropped_by_step: defaultdict[int, set[str]] = defaultdict(set)

    def expect(self, step: ScriptStep) -> None:
        """Take in what the script adds or removes before a step's call."""
        self.tools.expect(step.new_tools)
        self._unseen.update(step.arrives)
        self._summaries.essentials = step.essentials
        if step.drops_reasoning:
            self._reasoning_kept_from = step.number

    def note_dropped(self, audit: Audit, prompt: Context, fullness: float) -> None:
        """Add to `dropped` what the arm has just taken out.

        `fullness` is the share of the window that the call would take if the arm did nothing.
        """
        uncovered = self._summaries.update(audit)
        altered = audit.take_altered()
        for item in altered:
            kinds = self._kinds_dropped_from(item, audit)
            self._add_dropped(kinds)
            is_early = _REPLIES in kinds and fullness < _NEARLY_FULL
            if is_early and not self._summaries.stands_for(item):
                self.dropped_replies_early = True
        if uncovered or (altered and self._summaries.written > self._summaries_judged):
            self._judge_summaries({*altered, *uncovered}, audit, prompt)
        if self.tools.any_dropped(prompt):
            self._add_dropped(["tool definitions"])

    def lost(
        self, step: ScriptStep, audit: Audit, prompt: Context, *, fetched_quotes: bool
    ) -> tuple[str, ...]:
        """Return the names of what a step's call needs and its prompt lacks. Ask once a step.

        `fetched_quotes` says that a result which the step quotes had to be fetched again.
        """
        lost = [f"file {needed.fresh.label}" for needed in missing_files(step, audit)]
        if fetched_quotes and undelivered_quotes(step, audit):
            lost.append("quoted result")
        if not audit.holds_system(prompt, step.system):
            lost.append("system prompt")
        for item in step.essentials:
            if item in self._summaries.covered:
                continue
            if isinstance(item, Command):
                if not self._shows_enough(item, audit):
                    lost.append("command output")
            elif not audit.holds(item):
                lost.append("reminder" if isinstance(item, Reminder) else "user message")
        if self.tools.any_lost(step, prompt, audit):
            lost.append("tool definition")
        self._unseen = set(step.results)
        return tuple(dict.fromkeys(lost))

    def _judge_summaries(self, altered: set[Item], audit: Audit, prompt: Context) -> None:
        """Note a summary as wasted if it stands for under half of what has left the prompt.

        A call whose result was only cleared has not left, as an arm may ask a model what to clear.
        """
        call_ids = {call.id for call in prompt.of(ToolCall)}
        call_ids.update(call[0] for item in prompt.of(Verbatim) for call in item.message.calls)
        gone = {
            item
            for item in altered
            if isinstance(item, User | Reply | Command | FileEdit)
            and item.text
            and not audit.carries(item)
            and getattr(item, "id", None) not in call_ids
        }
        if gone:
            self._summaries_judged = self._summaries.written
            self.wasted_summary |= 2 * sum(map(self._summaries.stands_for, gone)) < len(gone)

    def _add_dropped(self, kinds: list[str]) -> None:
        if new := [kind for kind in dict.fromkeys(kinds) if kind not in self.dropped]:
            self.dropped += tuple(new)

    def _kinds_dropped_from(self, item: Item, audit: Audit) -> list[str]:
        """Return the kinds of text of an altered item that are nowhere in the prompt."""
        kinds = [
            kind
            for kind, text in self._texts_by_kind(item)
            if text.strip() and self._is_worth_checking(kind) and not _survives(text, kind, audit)
        ]
        if kinds and not (isinstance(item, Reply) and item.text):
            self._dropped_by_step[item.step].update(kinds)
        # A reply that is only reasoning and tool calls is gone once both of those are.
        if _PARTS_OF_A_TEXTLESS_REPLY.issubset(self._dropped_by_step.get(item.step, ())):
            kinds.append(_REPLIES)
        return kinds

    def _is_worth_checking(self, kind: str) -> bool:
        """Return whether one more dropped text of this kind could change the findings."""
        if kind not in self.dropped:
            return True
        if self.dropped_replies_early:
            return False
        may_end_a_reply = kind in _PARTS_OF_A_TEXTLESS_REPLY and "reasoning" in self.dropped
        return kind == _REPLIES or may_end_a_reply

    def _shows_enough(self, output: Command, audit: Audit) -> bool:
        """Return whether the prompt has enough of an output. Any part will do once it is seen."""
        if audit.holds(output) or audit.has_text(output.text.strip()):
            return True
        remains = audit.remains_of(output)
        least_tokens = _LEAST_NEW_OUTPUT - _CUT_SLACK if output in self._unseen else 0
        return bool(remains) and sum(map(self._count_tokens, remains)) >= least_tokens

    def _texts_by_kind(self, item: Item) -> Iterator[tuple[str, str]]:
        """Yield each kind of text in an item, with that text. Files can be read again instead."""
        if isinstance(item, Reply | Summary):
            yield _REPLIES, item.text
        if isinstance(item, Reply) and item.step >= self._reasoning_kept_from:
            yield "reasoning", item.reasoning
        if isinstance(item, ToolCall) and not (isinstance(item, FileRead) or item.refetched):
            is_inline_edit = isinstance(item, FileEdit) and not item.arguments
            yield "arguments" if is_inline_edit else "command output", item.text
            yield "arguments", item.arguments


def _survives(text: str, kind: str, audit: Audit) -> bool:
    """Return whether the prompt still has the text. Arguments may be in another JSON spelling."""
    if audit.has_text_anywhere(text.strip()):
        return True
    return kind == "arguments" and audit.has_text_anywhere(canonical(text))
