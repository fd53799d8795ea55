from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Annotated

from pydantic import Field, PositiveInt

from outlast import Arm, Context, Env, FileEdit, FileRead, Item, Note, Reply, ToolCall, User
from outlast.bench.plugins.built_in.agent_compaction import (
    after_history,
    compacted,
    cut_within,
    estimated_tokens,
    is_due,
    is_full,
    newest_step,
    unsent,
)
from outlast.bench.plugins.built_in.agent_tool_results import (
    BYTES_A_TOKEN,
    capped,
    is_shell,
    pruned,
    shell_outputs,
)
from outlast.io.read.fields import as_dict, parsed

SUMMARY_TOKENS = 2_000
KEPT_SHARE = 0.3
MASK_CHARS, MASK_LINES = 250, 10
# The program's note is as long, since it names a file under the session's folder.
MASK_NOTE = (
    "\n\n[This tool output was masked to make room, and only its start and its end are shown. The "
    "whole of it has been saved in the folder of this session's tool outputs, in a file that is "
    "named after the tool and the id of the call. Read that file if you need the rest.]"
)
COLLAPSES_AT, COLLAPSED_BYTES = 256 * 1024, 2_048
LINES_AFTER_EDIT = 5
LONGEST_RESULT = 64 * 1024
STEPS_SPARED, READ_BYTES_SPARED = 3, 64 * 1024
CHECK = "Check that summary against the conversation, and write it again with whatever it lacks."


class GeminiCli(Arm):
    """Models Gemini CLI 0.72, which shortens tool output and summarises a half-full window.

    Once the history has 256 KiB, older results collapse to 2,048 bytes. A second call checks each
    summary. Assumed: a summary of 2,000 tokens, as no public log has one, and a terminal or `-p`,
    since nothing is capped over ACP. The real program takes every window for 1,048,576 tokens.

    Cache: appends at first, and then breaks at the oldest result in about every second call.
    """

    compressionThreshold: Annotated[float, Field(gt=0, le=1)] = 0.5
    truncateToolOutputThreshold: PositiveInt = 40_000
    """In characters."""
    protectionThresholdTokens: PositiveInt = 50_000
    minPrunableThresholdTokens: PositiveInt = 30_000
    collapse: bool = True
    """The program has no such setting. Turn it off for version 0.56, which keeps long results."""

    def __call__(self, context: Context, env: Env) -> Context:
        outputs = shell_outputs(context)
        context = capped(context, outputs, self.truncateToolOutputThreshold, head=0.2)
        if self.collapse:
            context = capped(context, context.of(ToolCall), LONGEST_RESULT, head=1)
        context = _with_changes_shown(context)
        if is_due(context, env, self.compressionThreshold * env.limit, bytes_a_token=None):
            write = partial(_checked_summary, env)
            context = compacted(context, env, _cut(context, env), SUMMARY_TOKENS, _request, write)
        context = pruned(
            context,
            [call for call in _sent_results(context, env) if not call.text.endswith(MASK_NOTE)],
            protect=self.protectionThresholdTokens * BYTES_A_TOKEN,
            at_least=self.minPrunableThresholdTokens * BYTES_A_TOKEN,
            shorten=_masked,
        )
        return _collapsed(context, env) if self.collapse else context


def _with_changes_shown(context: Context) -> Context:
    """Return the context with the new text in each edit's result. A log's results have it."""
    return context.swap(
        {
            edit: edit.with_text(f"{edit.text} The file now has:\n{_excerpt(edit, context)}")
            for edit in context.of(FileEdit)
            if edit.intact and edit.arguments and not edit.recorded
        }
    )


def _excerpt(edit: FileEdit, context: Context) -> str:
    """Return an edit's new text, with a few of the file's lines to stand for those around it."""
    change = as_dict(parsed(edit.arguments)).get("change", edit.arguments)
    reads = (read.text for read in reversed(context.of(FileRead)) if read.path in edit.paths)
    return "\n".join([str(change), *next(reads, "").splitlines()[:LINES_AFTER_EDIT]])


def _sent_results(context: Context, env: Env) -> list[ToolCall]:
    new = set(unsent(context, env))
    return [call for call in context.of(ToolCall) if call not in new]


def _masked(call: ToolCall) -> str:
    """Return both ends of a result with a note, or the whole result if that is no longer."""
    text = call.text
    if is_shell(call.name):
        lines = text.split("\n")
        ends = [*lines[:MASK_LINES], "…", *lines[-MASK_LINES:]]
    else:
        ends = [text[:MASK_CHARS], "…", text[-MASK_CHARS:]]
    return min(text, "\n".join(ends) + MASK_NOTE, key=len)


def _collapsed(context: Context, env: Env) -> Context:
    """Return the context with its older results cut short, if the history is long enough."""
    # Tool arguments do not count. Results count as JSON, where a line break takes two bytes.
    new = set(unsent(context, env))
    if sum(_stored_bytes(item) for item in context.items if item not in new) < COLLAPSES_AT:
        return context
    steps = [[*calls] for _, calls in groupby(_sent_results(context, env), attrgetter("batch"))]
    changes, read_bytes = {}, 0
    for calls in reversed(steps[:-STEPS_SPARED]):
        if any(isinstance(call, FileRead) for call in calls):
            read_bytes += sum(map(_stored_bytes, calls))
        for call in calls:
            is_spared = isinstance(call, FileRead) and read_bytes <= READ_BYTES_SPARED
            if not is_spared and (text := _start_of(call.text)) != call.text:
                changes[call] = call.with_text(text)
    return context.swap(changes)


def _stored_bytes(item: Item) -> int:
    return len(item.text) + (item.text.count("\n") if isinstance(item, ToolCall) else 0)


def _start_of(text: str) -> str:
    """Return a result's start, with a note of how much is left out.

    The note takes it over the limit, so the next collapse cuts the note off and writes another.
    The count in it changes twice, and each change breaks the cache.
    """
    left_out = len(text) - COLLAPSED_BYTES
    if left_out <= 0:
        return text
    note = f"[The rest of this earlier tool output, {left_out} bytes, was left out to save memory.]"
    return f"{text[:COLLAPSED_BYTES]}\n{note}"


def _cut(context: Context, env: Env) -> int:
    """Return the first start of a turn in the newest 30% of the history, or else the last one."""
    earliest = cut_within(context, KEPT_SHARE * estimated_tokens(context.items))
    turn_starts = [at for at, item in enumerate(context.items) if isinstance(item, User)]
    cut = next((at for at in turn_starts if at >= earliest), max(turn_starts, default=0))
    if cut < earliest and is_full(context, env):
        return min(earliest, newest_step(context))
    return cut


def _request(old: Context) -> Context:
    """Return a summary's prompt. It lacks the agent's opening, so none of it is cached."""
    return after_history(old.with_system("").with_tools(()))


def _checked_summary(env: Env, old: Context) -> str | None:
    request = _request(old)
    draft = env.complete(request, SUMMARY_TOKENS)
    if draft is None:
        return None
    check = request.append(Reply(draft), Note(CHECK))
    fits = env.tokens(check) + SUMMARY_TOKENS <= env.limit
    return (fits and env.complete(check, SUMMARY_TOKENS)) or draft
