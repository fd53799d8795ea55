"""Keeps the script's history of one conversation, and audits an agent's requests against it."""

from collections.abc import Iterator, Sequence
from copy import copy

from outlast.bench.audit.auditor import ArmEdit, Auditor, AuditResult, Forgotten
from outlast.bench.audit.refetch import refetch_batches
from outlast.bench.context.context import Context
from outlast.bench.context.items import Item, ToolCall, Verbatim
from outlast.bench.runner.agents.sent_prompt import PromptReader
from outlast.bench.runner.channel import Channel
from outlast.bench.scenario.steps import ScriptedCompaction, ScriptStep
from outlast.llm.prompt.difference import first_difference
from outlast.llm.prompt.messages import Request


class AuditedHistory:
    """What an agent has been told, and how much of that its latest request still holds."""

    def __init__(
        self, channel: Channel, reader: PromptReader, forgotten: dict[str, Forgotten]
    ) -> None:
        self.whole = Context(inline=channel.plan.workload.scenario.tool_style == "inline")
        """The prompt that `prefix` would send."""
        self.told = Context()
        """The system prompt and the tools as they were at the start of the turn."""
        self.gives_reasoning = True
        """Whether the model's replies carry their reasoning, which the agent could then drop."""
        self.opening_tokens: tuple[int, int] | None = None
        """The first prompt without the user's message: the agent's, and the scenario's."""
        self._channel = channel
        self._reader = reader
        self._auditor = Auditor(
            channel.name, channel.counter.text, channel.facts, channel.summaries, forgotten
        )
        self._step = channel.step
        self._prompt = Context()
        self._last_request: Request | None = None
        self._withheld_tokens: int | None = None
        """How many tokens the whole history had beyond the last request."""
        self._changed = False
        self._quotes_missing = False

    def begin(self, step: ScriptStep, *, opens_turn: bool) -> None:
        """Take in all that the script has happen before the step's call."""
        self.whole = self.whole.with_system(step.system)
        self.whole = self.whole.with_tools((*self.whole.tools, *step.new_tools))
        if opens_turn:
            self.told = self.whole.with_items(())
        # The agent cannot lose what it has not been given.
        self._step = copy(step)
        self._step.system = self.told.sections
        self._step.drops_reasoning |= not self.gives_reasoning
        self._auditor.losses.expect(self._step)
        self._changed = self._quotes_missing = False
        self.append(step.arrives)

    def append(self, items: Sequence[Item]) -> None:
        self._auditor.expect(items)
        if recorder := self._channel.recorder:
            recorder.expect(items)
        self._reader.expect_messages(
            item for item in items if self.whole.inline or not isinstance(item, ToolCall)
        )
        self.whole = self.whole.append(*items)

    def restart_from(self, compaction: ScriptedCompaction, last_step: int) -> None:
        """Begin again from the summary of a scripted compaction."""
        summary = compaction.summary
        self._auditor.restart_from([])
        self._channel.facts.add_summary(summary.text, last_step, real=not compaction.generated)
        self._reader.expect_messages([summary])
        self.whole = self.whole.with_items([summary])
        self._last_request = self._withheld_tokens = None

    def note_size(self, tokens: int) -> None:
        """Take in the size of a step's request. The first gives the size of the agent's opening."""
        if self.opening_tokens is None:
            scripted = self._channel.size(self.told)
            message = self._channel.size(self.whole) - scripted
            self.opening_tokens = (max(0, tokens - message), scripted)

    def note_summary(self, request: Request, summary: str) -> None:
        """Record that the model summarised what this request showed it."""
        channel = self._channel
        shown = [Verbatim(message.text, message=message) for message in request.messages]
        channel.summaries.add([*shown, *self._reader.whole_calls(request)], summary, real=False)
        channel.facts.add_summary(summary, channel.step.number, real=False)

    def observe(self, request: Request, tokens: int) -> int:
        """Audit a step's request of this size, and return how many tokens it has newly dropped."""
        channel, step = self._channel, self._step
        scripted = self.whole.with_system(self.told.sections)
        self._prompt = self._reader.read(request, scripted, scripted.tools[len(self.told.tools) :])
        withheld = channel.size(self.whole) - round(tokens / step.scale)
        dropped = 0 if self._withheld_tokens is None else max(0, withheld - self._withheld_tokens)
        self._withheld_tokens = withheld
        unedited_tokens = tokens + dropped + channel.output_tokens(step.output)
        self._auditor.observe(step, scripted, self._prompt, unedited_tokens / channel.plan.limit)

        difference = first_difference(self._last_request, request) if self._last_request else None
        self._last_request = request
        has_edited = difference is not None and difference.section == "history"
        has_cut = not all(call.intact for call in self._prompt.of(ToolCall))
        self._changed |= has_edited or has_cut
        # An agent's wrappers and arguments differ from the script's by a few tokens in any case.
        return dropped if has_edited or has_cut else 0

    def reads_to_refetch(self) -> Iterator[list[ToolCall]]:
        """Yield each batch of calls that the step needs. Observe a request before the next."""
        for reads, quotes in refetch_batches(self._step, self._auditor.audit):
            self._quotes_missing |= bool(quotes)
            yield reads

    def result(self, dropped_tokens: int) -> AuditResult:
        """Return the findings on the request that was observed last. Ask once for each step."""
        missing = self._quotes_missing if self._channel.plan.workload.has_uses else None
        edit = ArmEdit(dropped_tokens, self._changed)
        return self._auditor.result(self._step, self._prompt, edit, quotes_missing=missing)
