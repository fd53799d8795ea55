"""What an arm has taken from a conversation: what a call cannot do without, and other text."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from outlast.bench.audit.audit import Audit
from outlast.bench.audit.refetch import unknown_files
from outlast.bench.context.context import Context, Tool
from outlast.bench.context.items import (
    Command,
    FileEdit,
    FileRead,
    Item,
    Reminder,
    Reply,
    Summary,
    ToolCall,
)
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.prompt.difference import canonical

LEAST_NEW_OUTPUT = 500
"""Tokens that the model must get to see of an output that is longer."""
_CUT_SLACK = 5  # a cut to that size falls between tokens
FULL = 0.75
"""The share of the window from which an arm has reason to drop replies."""
REPLIES = "replies"
_SILENT_REPLY = {"reasoning", "arguments"}


class LossTracker:
    def __init__(self, tokens_in: Callable[[str], int]) -> None:
        self.dropped: tuple[str, ...] = ()
        """The kinds of text that have been dropped or shortened so far."""
        self.dropped_replies_early = False
        self._tokens_in = tokens_in
        self._tools: tuple[Tool, ...] = ()
        self._unseen: set[Item] = set()
        self._reasoning_from = 0
        self._gone_at: defaultdict[int, set[str]] = defaultdict(set)

    def expect(self, step: ScriptStep) -> None:
        self._tools += tuple(step.new_tools)
        self._unseen.update(step.arrives)
        self._reasoning_from = step.number if step.drops_reasoning else self._reasoning_from

    def note_dropped(self, audit: Audit, sent: Context, fullness: float) -> None:
        """`fullness` is the share of the window that the call would take if the arm did nothing."""
        for item in audit.take_altered():
            kinds = self._gone(item, audit)
            self._add(kinds)
            self.dropped_replies_early |= REPLIES in kinds and fullness < FULL
        if sent.tools != self._tools and not all(_defines(sent, tool) for tool in self._tools):
            self._add(["tool definitions"])

    def lost(self, step: ScriptStep, audit: Audit, sent: Context) -> tuple[str, ...]:
        """What the step's call goes out without."""
        lost = [f"file {need.fresh.label}" for need in unknown_files(step, audit)]
        if not audit.holds_system(sent, step.system):
            lost.append("system prompt")
        for item in step.essentials:
            if isinstance(item, Command):
                lost += [] if self._shows_enough(item, audit) else ["command output"]
            elif not audit.holds(item):
                lost.append("reminder" if isinstance(item, Reminder) else "user message")
        if sent.tools != self._tools:
            gone = _names(self._tools) - _names(sent.tools)
            lost += ["tool definition" for _, name, _ in step.output.calls if name in gone]
        self._unseen = set(step.results)
        return tuple(dict.fromkeys(lost))

    def _add(self, kinds: list[str]) -> None:
        if new := [kind for kind in dict.fromkeys(kinds) if kind not in self.dropped]:
            self.dropped += tuple(new)

    def _gone(self, item: Item, audit: Audit) -> list[str]:
        """A reply of reasoning and calls alone is gone once both of those are."""
        texts = [(kind, text) for kind, text in self._texts(item) if text.strip()]
        watched = (
            pair for pair in texts if pair[0] not in self.dropped or pair[0] in self._watched
        )
        kinds = [kind for kind, text in watched if not _is_carried(text, kind, audit)]
        if kinds and not (isinstance(item, Reply) and item.text):
            self._gone_at[item.step].update(kinds)
        return kinds + [REPLIES] * _SILENT_REPLY.issubset(self._gone_at.get(item.step, ()))

    @property
    def _watched(self) -> set[str]:
        """The kinds that still matter after their first loss."""
        if self.dropped_replies_early:
            return set()
        return {REPLIES, *(_SILENT_REPLY if "reasoning" in self.dropped else ())}

    def _shows_enough(self, output: Command, audit: Audit) -> bool:
        if audit.holds(output) or audit.says(output.text.strip()):
            return True
        remains = audit.remains_of(output)
        least = LEAST_NEW_OUTPUT - _CUT_SLACK if output in self._unseen else 0
        return bool(remains) and sum(map(self._tokens_in, remains)) >= least

    def _texts(self, item: Item) -> Iterator[tuple[str, str]]:
        """A file is fetched again when it is needed, so it is none of these."""
        if isinstance(item, Reply | Summary):
            yield REPLIES, item.text
        if isinstance(item, Reply) and item.step >= self._reasoning_from:
            yield "reasoning", item.reasoning
        if isinstance(item, ToolCall) and not (isinstance(item, FileRead) or item.refetched):
            is_change = isinstance(item, FileEdit) and not item.arguments
            yield "arguments" if is_change else "command output", item.text
            yield "arguments", item.arguments


def _is_carried(text: str, kind: str, audit: Audit) -> bool:
    return audit.carries(text.strip()) or (kind == "arguments" and audit.carries(canonical(text)))


def _defines(sent: Context, tool: Tool) -> bool:
    return any(
        (own.name, own.parameters) == (tool.name, tool.parameters)
        and tool.description in own.description
        for own in sent.tools
    )


def _names(tools: Iterable[Tool]) -> set[str]:
    return {tool.name for tool in tools}
