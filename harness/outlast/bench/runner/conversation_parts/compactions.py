"""Applies the compactions that a script holds, such as those of an imported log.

Such a compaction is not the arm's doing. The logged agent replaced its history with a summary,
usually because its window had filled up. An arm that has made room by then may postpone it.
"""

from outlast.bench.analysis.eligibility import is_yardstick
from outlast.bench.audit.auditor import Auditor
from outlast.bench.context.context import Context
from outlast.bench.context.items import Note
from outlast.bench.runner.channel import Channel
from outlast.bench.scenario.steps import ScriptedCompaction

INSTRUCTION = "Summarise this conversation, so that work can go on from the summary."
# An arm postpones a compaction while its prompt is below a share of the size at which the log
# compacted. The first share is for an arm that compacts, and the second for one that only trims.
_POSTPONE_BELOW = 0.95
_TRIMMER_POSTPONES_BELOW = 1 / 3


class ScriptedCompactor:
    """Applies or postpones the scripted compactions of one conversation."""

    def __init__(self, channel: Channel, auditor: Auditor) -> None:
        self._channel = channel
        self._auditor = auditor
        self._postponed: ScriptedCompaction | None = None
        self._last_prompt = Context()
        self._last_scale: float = 1
        self._arm_has_acted = False

    def note_call(self, prompt: Context, *, arm_changed_it: bool) -> None:
        """Remember the prompt of the step that has just been answered."""
        self._last_prompt = prompt
        self._last_scale = self._channel.step.scale
        self._arm_has_acted |= arm_changed_it

    def compact_if_due(self, context: Context, prompt: Context) -> Context | None:
        """Return `context` after the compactions due at this step, or None if none took place.

        `prompt` is the arm's version of the context, which is what the model has to summarise.
        """
        due = self._channel.step.compactions
        if not due and self._postponed:
            due = [self._postponed]
        compacted = None
        for compaction in due:
            if self._arm_has_made_room(compaction):
                self._postponed = compaction
            else:
                self._postponed = None
                compacted = context = prompt = self._compact(compaction, context, prompt)
        return compacted

    def _arm_has_made_room(self, compaction: ScriptedCompaction) -> bool:
        """Return whether the arm has freed enough room to postpone the compaction.

        An arm that only trims needs to free far more. If it postponed as readily, it would carry
        a history that the baseline has shed, and so would pay for not forgetting.
        """
        channel = self._channel
        if not (compaction.at_tokens and self._arm_has_acted):
            return False
        if is_yardstick(channel.plan.arm.name):
            return False
        compacts = self._auditor.audit.forgotten or channel.has_summarised or self._postponed
        share = channel.size(self._last_prompt) * self._last_scale / compaction.at_tokens
        return share < (_POSTPONE_BELOW if compacts else _TRIMMER_POSTPONES_BELOW)

    def _compact(
        self, compaction: ScriptedCompaction, context: Context, prompt: Context
    ) -> Context:
        """Pay for the summary, and return the context with it in place of the older items."""
        channel, summary = self._channel, compaction.summary
        if not compaction.inherited:
            channel.side_call("compact", prompt.append(Note(INSTRUCTION)), summary.text)
        recent = [item for item in context.items if item.step >= compaction.keep_from_step]
        self._auditor.restart_from(recent)
        last_step = channel.step.number - 1
        channel.facts.add_summary(summary.text, last_step, real=not compaction.generated)
        return context.with_items([summary, *recent])
