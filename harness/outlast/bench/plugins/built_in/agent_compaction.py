"""Provides the steps by which the models of real agents compact a history.

An agent decides that a summary is due, chooses a cut, and has what precedes the cut summarised.
A cut is the index of the first item that stays, and never parts a tool call from its result.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, takewhile

from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context
from outlast.bench.context.items import Item, Note, Reply, Summary, ToolCall
from outlast.bench.context.render import groups
from outlast.bench.plugins.built_in.agent_tool_results import BYTES_A_TOKEN

INSTRUCTION = (
    "Summarise the conversation so far for someone who must carry on the work. "
    "Keep every request, decision, name and figure. Use no tool."
)
_TRANSCRIPT_RESULT_CHARS = 2_000
_LEAST_THRESHOLD = 20_000


def estimated_tokens(items: Iterable[Item]) -> float:
    """Return the size of the items as an agent estimates it, having no tokenizer."""
    parts = ("text", "arguments", "reasoning")
    return sum(len(getattr(item, part, "")) for item in items for part in parts) / BYTES_A_TOKEN


def unsent(context: Context, env: Env) -> list[Item]:
    """Return the items whose text the model has yet to see: the newest results and messages."""
    newest = takewhile(lambda item: item.step >= env.step - 1, reversed(context.items))
    has_calls = not context.inline
    return [
        item
        for item in newest
        if item.step == env.step or (has_calls and isinstance(item, ToolCall))
    ]


def is_full(context: Context, env: Env) -> bool:
    """Return whether the provider would refuse the prompt as too long."""
    return env.tokens(context) + env.reply_tokens > env.limit


def is_due(context: Context, env: Env, threshold: float, *, bytes_a_token: int | None) -> bool:
    """Return whether the agent's count of the context has passed `threshold`, or it is full.

    An agent counts by the usage of its last call. With `bytes_a_token`, it adds an estimate of what
    has come since.

    A reserve is meant for a large window, and could leave no room in a small one. So the threshold
    has a floor, which is at most half of the window.
    """
    new = unsent(context, env)
    count: float = env.tokens(context) - sum(map(env.tokens, new))
    if bytes_a_token:
        count += sum(len(item.text) for item in new) / bytes_a_token
    return count > max(threshold, min(env.limit / 2, _LEAST_THRESHOLD)) or is_full(context, env)


def cuts(context: Context) -> list[int]:
    """Return every possible cut, from the one that keeps all to the one that keeps none."""
    return [0, *accumulate(map(len, groups(context.items, context.inline)))]


def newest_step(context: Context) -> int:
    """Return the cut that keeps the model's last message and all that follows it."""
    from_model = Reply if context.inline else Reply | ToolCall
    starts = reversed(cuts(context)[:-1])
    return next((cut for cut in starts if isinstance(context.items[cut], from_model)), 0)


def cut_within(context: Context, tokens: float) -> int:
    """Return the cut that keeps as much as fits in this many estimated tokens."""
    kept_from = len(context.items)
    for cut in reversed(cuts(context)):
        tokens -= estimated_tokens(context.items[cut:kept_from])
        if tokens < 0:
            break
        kept_from = cut
    return kept_from


def after_history(old: Context) -> Context:
    """Return the request for a summary that follows the history, and so can read the cache."""
    return old.append(Note(INSTRUCTION))


def transcript(old: Context) -> Context:
    """Return the request for a summary that quotes the history, with the start of each result."""
    entries = (
        f"{item.name}({item.arguments}): {item.text[:_TRANSCRIPT_RESULT_CHARS]}"
        if isinstance(item, ToolCall)
        else f"{type(item).__name__}: {getattr(item, 'reasoning', '')}{item.text}"
        for item in old.items
    )
    return Context((Note("\n\n".join([*entries, INSTRUCTION])),))


def compacted(
    context: Context,
    env: Env,
    cut: int,
    summary_tokens: int,
    request: Callable[[Context], Context],
    write: Callable[[Context], str | None] | None = None,
) -> Context:
    """Return the context with a summary in place of the items before the cut.

    `request` turns those items into the summary's prompt. `write` takes the place of that one call
    for an agent that makes several. The context is returned as it is if little would be gained.
    """
    # What has just arrived, or has been fetched again for this call, must reach the model.
    arrived = (at for at, item in enumerate(context.items) if item.step == env.step)
    latest = min(cut, next(arrived, cut))
    # The cut moves back until the request for the summary fits the window.
    for cut in reversed([at for at in cuts(context) if at <= latest]):
        old = context.with_items(context.items[:cut])
        if env.tokens(request(old)) + summary_tokens <= env.limit:
            break
    if _history_tokens(old.items, env) <= 2 * summary_tokens:
        return context
    text = write(old) if write else env.complete(request(old), summary_tokens)
    if text is None:
        return context
    summary = Summary(text, turn=old.items[-1].turn, step=old.items[-1].step)
    return context.with_items([summary, *context.items[cut:]])


def _history_tokens(items: Sequence[Item], env: Env) -> int:
    return env.tokens(Context(tuple(items))) if items else 0
