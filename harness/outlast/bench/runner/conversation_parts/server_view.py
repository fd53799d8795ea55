"""Shows a conversation's prompt as the model would see it, after the server's edits.

The audit and the re-reads go by that view. The client's own history changes only when the server
returns a compaction, which then replaces it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from outlast.bench.context.context import Context
from outlast.bench.context.items import CacheMarker, Item, Reply, ToolCall, Verbatim
from outlast.bench.context.render import Group, groups, render_group
from outlast.bench.runner.channel import Channel
from outlast.io.read.fields import Record
from outlast.llm.prompt.compaction import compaction_index, compaction_message
from outlast.llm.prompt.messages import SYSTEM_ROLES, Message, Request


class ServerView:
    """Predicts what the server makes of one conversation's prompts."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._predicted: Verbatim | None = None
        """The summary that the server is predicted to write for the last prompt, if any."""
        self._to_summarise: Sequence[Item] = ()
        """What a compaction of the last prompt would be shown."""

    @property
    def compacts(self) -> bool:
        """Whether the server is predicted to compact the last prompt."""
        return self._predicted is not None

    def seen(self, prompt: Context) -> Context:
        """Return the prompt as the model would see it. That is `prompt` itself without edits."""
        self._predicted, self._to_summarise = None, prompt.items
        if not self._channel.route.edits:
            return prompt
        sent, edited = self._channel.predict_edits(prompt)
        items = self._to_summarise = tuple(_items_left(prompt, sent, edited.before_compaction))
        if edited.compaction:
            self._predicted = self._record_summary(edited.compaction.block, real=False)
            return replaced_by(self._predicted, prompt)
        return prompt if items == prompt.items else prompt.with_items(items)

    def summary_item(self, block: Record) -> Verbatim:
        """Return the item that sends back a compaction which the server has made."""
        self._channel.has_summarised = True
        live = self._channel.plan.live
        if self._predicted and not live:
            return self._predicted
        # Nobody can tell what an encrypted summary holds, so it is judged as a simulated one is.
        return self._record_summary(block, real=live and "content" in block)

    def _record_summary(self, block: Record, *, real: bool) -> Verbatim:
        channel = self._channel
        text = channel.route.editor.summary_text(block)
        channel.facts.add_summary(text, channel.step.number, real=real)
        channel.summaries.add(self._to_summarise, text, real=real)
        return Verbatim(text, message=compaction_message(block))


def replaced_by(summary: Item, context: Context) -> Context:
    """Return the context with the summary in place of its history. An arm's system prompt stays."""

    def is_system(item: Item) -> bool:
        is_own_prompt = isinstance(item, Verbatim) and item.message.role in SYSTEM_ROLES
        return is_own_prompt or isinstance(item, CacheMarker)

    return context.with_items([*takewhile(is_system, context.items), summary])


def _items_left(prompt: Context, sent: Request, left: Request) -> Iterator[Item]:
    """Yield the prompt's items as they are in `left`, whose history is the end of that sent."""
    all_groups = list(groups(prompt.items, prompt.inline))
    lengths = [len(render_group(group, prompt.inline)) for group in all_groups]
    removed = len(sent.messages) - len(left.messages)
    start = len(sent.messages) - sum(lengths)
    for group, length in zip(all_groups, lengths, strict=True):
        if start < sent.system_length or not length:
            yield from group
        elif start - removed >= sent.system_length:
            messages = left.messages[start - removed : start - removed + length]
            is_unchanged = messages == sent.messages[start : start + length]
            yield from group if is_unchanged else _cleared(group, messages)
        start += length


def _cleared(group: Group, messages: Sequence[Message]) -> Iterator[Item]:
    """Yield a group's items with only what its edited messages still hold."""
    first, *results = messages
    calls = iter(zip(first.calls, results, strict=False))
    for item in group:
        if isinstance(item, ToolCall):
            (_, _, arguments), result = next(calls)
            yield _changed(item, text=result.text, arguments=arguments)
        elif isinstance(item, Reply) and not first.reasoning:
            yield _changed(item, reasoning="")
        elif isinstance(item, Verbatim) and compaction_index(item.message) is None:
            yield _changed(item, text=first.text, message=first)
        else:
            yield item


def _changed(item: Item, **values: object) -> Item:
    """Return the item with these values. The audit goes by identity, so a copy is made once."""
    if all(getattr(item, name) == value for name, value in values.items()):
        return item
    key = ("edited by the server", *values.values())
    if key not in item._memo:
        item._memo[key] = replace(item, **values)  # type: ignore[arg-type]
    copy: Item = item._memo[key]
    return copy
