"""Audits the prompts of one conversation, and sums up each of them for the ledger."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from outlast.bench.audit.audit import Audit
from outlast.bench.audit.losses import LossTracker
from outlast.bench.audit.recall import FactTracker
from outlast.bench.audit.summaries import SummaryTracker
from outlast.bench.context.context import Context
from outlast.bench.context.items import Item, is_from_user
from outlast.bench.scenario.steps import ScriptStep


class ArmEdit(NamedTuple):
    """What an arm did to the context before a step's call."""

    dropped_tokens: int
    changed: bool
    pasted_reads: int = 0
    """How many dropped results had to be pasted in again, in a scenario without tool calls."""


class AuditResult(NamedTuple):
    """What the audit found in a prompt. `CallRecord` describes the fields, under the same names."""

    dropped_tokens: int = 0
    rereads: int = 0
    changed: bool = False
    lost: tuple[str, ...] = ()
    missing: bool | None = None
    dropped: tuple[str, ...] | None = None
    dropped_replies_early: bool = False
    wasted_summary: bool = False
    forgotten: int = 0
    summarised: int | None = None
    summary_tokens: int = 0
    kept: float | None = None
    stale_copies: int = 0
    facts_held: int = 0
    facts_unknown: int = 0


NOT_AUDITED = AuditResult()


class Forgotten(NamedTuple):
    """How many user messages a prompt no longer holds, and how many of those were summarised."""

    messages: int = 0
    summarised: int = 0

    @classmethod
    def total(cls, counts: Iterable["Forgotten"]) -> "Forgotten":
        return cls(*map(sum, zip(*counts, strict=True)))


class Auditor:
    """Follows one conversation: what its prompt holds, what it has lost, and its planted facts.

    `forgotten` counts forgotten user messages by conversation, and is shared across the trial.
    """

    def __init__(
        self,
        conversation: str,
        count_tokens: Callable[[str], int],
        facts: FactTracker,
        summaries: SummaryTracker,
        forgotten: dict[str, Forgotten],
    ) -> None:
        self.audit = Audit()
        self.losses = LossTracker(count_tokens, summaries)
        self._conversation = conversation
        self._facts = facts
        self._forgotten = forgotten
        self._forgotten_before_compaction = Forgotten()
        self._summaries = summaries
        self._covered: frozenset[Item] = frozenset()
        self._covered_messages: set[Item] = set()
        """The user messages among `_covered`, which is what the summaries last stood for."""

    def expect(self, items: Sequence[Item]) -> None:
        """Add items to the script's history, against which prompts are judged."""
        self.audit.expect(items)
        self._summaries.expect(items)

    def observe(self, step: ScriptStep, offered: Context, prompt: Context, fullness: float) -> None:
        """Take in the prompt that an arm made from the context that it was offered.

        `fullness` is the share of the window that the call would take if the arm did nothing.
        """
        self.audit.update(offered, prompt, step.system)
        self._summaries.offered = offered.items
        self.losses.note_dropped(self.audit, prompt, fullness)

    def restart_from(self, recent: Iterable[Item]) -> None:
        """Begin again from the items that a scripted compaction has kept.

        That loss is not the arm's doing, but what the arm forgot earlier still counts against it.
        """
        self._forgotten_before_compaction = self._forgotten_here()
        self.audit = Audit()
        self._summaries.restart()
        self.expect([item for item in recent if item.intact])

    def result(
        self, step: ScriptStep, prompt: Context, edit: ArmEdit, *, quotes_missing: bool | None
    ) -> AuditResult:
        """Return the findings on the prompt of a step's call. Ask once for each step."""
        audit, losses = self.audit, self.losses
        facts_held, facts_unknown = self._facts.count(step.asks, audit)
        forgotten = self._count_forgotten()
        return AuditResult(
            dropped_tokens=edit.dropped_tokens,
            rereads=edit.pasted_reads,
            changed=edit.changed,
            lost=losses.lost(step, audit, prompt, fetched_quotes=bool(quotes_missing)),
            missing=quotes_missing,
            dropped=losses.dropped,
            dropped_replies_early=losses.dropped_replies_early,
            wasted_summary=losses.wasted_summary,
            forgotten=forgotten.messages,
            summarised=forgotten.summarised,
            summary_tokens=self._summaries.tokens,
            kept=audit.kept,
            stale_copies=audit.files.stale_copies(step.versions),
            facts_held=facts_held,
            facts_unknown=facts_unknown,
        )

    def _count_forgotten(self) -> Forgotten:
        """Update this conversation's count of forgotten messages, and return the trial's total."""
        if (here := self._forgotten_here()).messages:
            self._forgotten[self._conversation] = here
        else:
            self._forgotten.pop(self._conversation, None)
        # The counts are copied first, since another conversation's thread may add one.
        return Forgotten.total(list(self._forgotten.values())) if self._forgotten else here

    def _forgotten_here(self) -> Forgotten:
        """Return what this conversation has forgotten, before and since any scripted compaction."""
        before = self._forgotten_before_compaction
        if not self.audit.forgotten:
            return before
        if self._covered is not self._summaries.covered:
            self._covered = self._summaries.covered
            self._covered_messages = set(filter(is_from_user, self._covered))
        still_held = self._covered_messages & self.audit.held_user_messages
        summarised = len(self._covered_messages) - len(still_held)
        return Forgotten(before.messages + self.audit.forgotten, before.summarised + summarised)
