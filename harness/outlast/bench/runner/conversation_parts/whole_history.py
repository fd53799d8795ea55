"""Keeps the history that a conversation would have if no arm edited it."""

from dataclasses import replace

from outlast.bench.context.context import Context
from outlast.bench.context.items import Reply, scripted
from outlast.bench.scenario.steps import ScriptStep


class WholeHistory:
    """Follows one conversation as `prefix` plays it. The script's own compactions still apply."""

    def __init__(self) -> None:
        self._context = Context()

    def prompt_for(self, step: ScriptStep) -> Context:
        """Return the whole history at the conversation's next step. Ask once for each step."""
        context = self._context
        for compaction in step.compactions:
            recent = [item for item in context.items if item.step >= compaction.keep_from_step]
            context = context.with_items([compaction.summary, *recent])
        if step.drops_reasoning:
            context = without_reasoning(context)
        context = context.with_system(step.system).with_tools((*context.tools, *step.new_tools))
        context = context.append(*step.arrives)
        self._context = context.append(*step.results)
        return context


def without_reasoning(context: Context) -> Context:
    """Return the context with no reasoning. An unedited reply still counts as unedited."""

    def stripped(reply: Reply) -> Reply:
        bare = replace(reply, reasoning="")
        return scripted(bare) if reply.intact else bare

    return context.swap({reply: stripped(reply) for reply in context.of(Reply) if reply.reasoning})
