"""Fit the few numbers that turn our token counts into those that a log recorded.

They are a scale on text, an overhead for each message and each tool call, and the size of what
the log leaves out: once for each context, and once for each compaction.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from outlast.inputs import limits
from outlast.logs.sizes import Prompt, Sending, Size, opening_size, prompts, size, written_tokens
from outlast.logs.transcript import Log, Reply, Summary, Transcript
from outlast.wire.counting import TokenModel
from outlast.wire.tokenizers import count_tokens

# Scale, tokens a message, tokens a tool call. A short log says little, so each is drawn towards
# a usual value, with this spread; a call's recorded prompt counts as known to within _NOISE.
_USUAL = np.array([1.1, 4, 15])
_SPREAD = np.array([0.25, 4, 25])
_LOWEST, _HIGHEST = np.array([0.5, 0, -8]), np.array([4, 200, 500])
_NOISE = 0.003
_MOST_CALL_OUTPUT = 60  # tokens that a model writes around one tool call
_SAME_SIZE = 0.1  # logged reasoning this close to what was billed is taken as all of it
_STALL = 0.02  # of the prompt: growth that may go missing before we speak of it


@dataclass(frozen=True)
class Stall:
    """The recorded prompt failed to grow from here on."""

    reply: Reply
    tokens_before: int


@dataclass(frozen=True)
class Fit:
    tokens: TokenModel
    sending: Sending
    errors: list[float]
    """Relative, of the prompt of each call that has usage."""
    calls_used: int
    stalls: list[Stall]


@dataclass(frozen=True)
class _Row:
    prompt: Prompt
    transcript: Transcript
    opening: Size

    @property
    def recorded(self) -> int:
        return self.prompt.reply.usage.prompt_tokens or 0

    def size(self, sending: Sending) -> Size:
        return self.opening + self.prompt.history + self.prompt.reasoning[sending]


def fit(log: Log) -> Fit | None:
    """Fit the log, and note in it the sizes of what is unseen. None if it has no usage."""
    if not any(reply.usage.prompt_tokens for reply in log.replies):
        return None
    for reply in log.replies:
        reply.thought |= bool(reply.usage.reasoning_tokens)
        if (reply.usage.output_tokens or 0) < written_tokens(reply) / 2:
            # Claude Code often logs the count from the first moment of the stream.
            reply.usage = replace(reply.usage, output_tokens=None)
    found = _fit(log)
    if not any(r.thought for r in log.replies) and _unexplained_output(log, found.tokens) > 0.2:
        for reply in log.replies:
            reply.thought = True  # billed for far more than it wrote: it reasoned out of sight
        found = _fit(log)
    return found


def _fit(log: Log) -> Fit:
    rows = _rows(log, {reply: _billed_thought(reply) for reply in log.replies if reply.thought})
    trusted, stalls = _trusted(rows)
    model = _commonest_model(
        trusted[: sum(row.transcript is trusted[0].transcript for row in trusted)]
    )
    used = [row for row in trusted if row.prompt.reply.model == model]
    # Where the log cannot tell them apart, the first of these wins.
    ways: tuple[Sending, ...] = (True, "turn", False)
    solutions = {way: _solve(used, way) for way in ways}
    sending = min(ways, key=lambda way: round(solutions[way][1], 3))
    weights = solutions[sending][0]
    _size_the_unseen(trusted, sending, weights)
    thoughts = {reply: _settle_thought(reply, weights[0]) for reply in log.replies if reply.thought}
    errors = []
    for row in _rows(log, thoughts):
        summary = row.prompt.summary
        unseen = row.transcript.unseen_tokens + (summary.unseen_tokens if summary else 0)
        errors.append(float((row.size(sending) + size(unseen)) @ weights) / row.recorded - 1)
    return Fit(_token_model(log, weights), sending, errors, len(used), stalls)


def _rows(log: Log, thoughts: dict[Reply, Size]) -> list[_Row]:
    rows = []
    for transcript in log.transcripts:
        opening = opening_size(transcript)
        rows += [_Row(prompt, transcript, opening) for prompt in prompts(transcript, thoughts)]
    return [row for row in rows if row.recorded]


def _billed_thought(reply: Reply) -> Size:
    """A log shows at most a digest of most models' reasoning, but its usage gives the size."""
    if reply.usage.reasoning_tokens:
        return size(counted=reply.usage.reasoning_tokens)
    if reply.usage.output_tokens:
        return size(-written_tokens(reply), counted=reply.usage.output_tokens)
    return size(count_tokens(reply.reasoning))


def _settle_thought(reply: Reply, scale: float) -> Size:
    text, *_, counted = _billed_thought(reply)
    billed, logged = max(0, round(text + counted / scale)), count_tokens(reply.reasoning)
    if abs(billed - logged) <= _SAME_SIZE * billed:
        return size(logged)
    reply.reasoning_tokens = min(billed, limits.TEXT_TOKENS)
    return size(reply.reasoning_tokens)


def _commonest_model(rows: list[_Row]) -> str:
    return Counter(row.prompt.reply.model for row in rows).most_common(1)[0][0]


def _stretches(rows: list[_Row]) -> dict[tuple[Transcript, Summary | None], list[_Row]]:
    """Calls that lack the same unseen text: those of one context between two compactions."""
    found = defaultdict(list)
    for row in rows:
        found[row.transcript, row.prompt.summary].append(row)
    return found


def _trusted(rows: list[_Row]) -> tuple[list[_Row], list[Stall]]:
    """The calls of each context's usual model, but for those after its prompt stopped growing."""
    by_context = defaultdict(list)
    for row in rows:
        by_context[row.transcript].append(row)
    models = {transcript: _commonest_model(own) for transcript, own in by_context.items()}
    trusted, stalls = [], []
    usual = [row for row in rows if row.prompt.reply.model == models[row.transcript]]
    for stretch in _stretches(usual).values():
        growing = _growing(stretch)
        trusted += stretch[:growing]
        if growing < len(stretch):
            stalls.append(Stall(stretch[growing].prompt.reply, stretch[growing - 1].recorded))
    return trusted, stalls


def _growing(rows: list[_Row]) -> int:
    """How many calls come before the recorded prompt falls short of even half the new text."""
    missing, start = 0.0, 0
    for at, (before, row) in enumerate(pairwise(rows), 1):
        added = row.prompt.history[0] - before.prompt.history[0]
        # Reasoning may leave the prompt when a turn ends.
        shed = (before.prompt.reasoning["turn"] - row.prompt.reasoning["turn"]).sum()
        start = start if missing else at
        missing = max(0, missing + added / 2 - max(0, shed) - (row.recorded - before.recorded))
        if missing > _STALL * before.recorded:
            return start
    return len(rows)


def _solve(rows: list[_Row], sending: Sending) -> tuple[Size, float]:
    """The weight of each part of a size, by least squares on relative error, and the misfit."""
    stretches = [_equations(stretch, sending) for stretch in _stretches(rows).values()]
    opens_the_log = rows[0].prompt.summary is None
    for pinned in (False, True):
        # Centring a stretch takes its unseen text out of the problem.
        blocks = [
            (table if pinned and not at else table - np.average(table, 0, trust**2))
            * trust[:, None]
            for at, (table, trust) in enumerate(stretches)
        ]
        system = np.vstack([*blocks, np.column_stack([np.diag(1 / _SPREAD), _USUAL / _SPREAD])])
        solved = np.linalg.lstsq(system[:, :3], system[:, 3], rcond=None)[0]
        weights = np.append(solved.clip(_LOWEST, _HIGHEST).round(3), 1)
        # Unseen text cannot be less than none.
        if not opens_the_log or _unseen(stretches[0], weights) >= 0:
            break
    return weights, float(np.square(system[:, :3] @ weights[:3] - system[:, 3]).sum())


def _equations(rows: list[_Row], sending: Sending) -> tuple[Size, Size]:
    """For each call: its text, messages and calls, then the tokens they must explain."""
    table = np.array([row.size(sending) for row in rows])
    recorded = np.array([row.recorded for row in rows])
    table[:, 3] = recorded - table[:, 3]
    return table, 1 / (_NOISE * recorded)


def _unseen(equations: tuple[Size, Size], weights: Size) -> float:
    """In our tokens."""
    table, trust = equations
    return float(np.average(table[:, 3] - table[:, :3] @ weights[:3], 0, trust**2) / weights[0])


def _size_the_unseen(rows: list[_Row], sending: Sending, weights: Size) -> None:
    sized: set[Transcript] = set()
    known: dict[int, int] = {}
    for (transcript, summary), stretch in _stretches(rows).items():
        unseen = min(round(_unseen(_equations(stretch, sending), weights)), limits.TEXT_TOKENS)
        if transcript not in sized:
            sized.add(transcript)
            # Sub-agents of one kind share a system prompt, and so its place in the cache.
            alike = (other for other in known if abs(other - unseen) <= 0.02 * other)
            transcript.unseen_tokens = next(alike, max(0, unseen))
            known[transcript.unseen_tokens] = 0
        elif summary:
            summary.unseen_tokens = max(0, unseen - transcript.unseen_tokens)


def _token_model(log: Log, weights: Size) -> TokenModel:
    """Prompts show what a call and its result add together. Outputs show the call's own share."""
    scale, per_message, per_call = map(float, weights[:3])
    billed, written, calls = _outputs(log, scale)
    own = round(min(max(0, (billed - written) / calls), _MOST_CALL_OUTPUT), 1) if calls else 0
    return TokenModel(
        scale=scale,
        per_message=per_message,
        per_tool_call=own,
        per_tool_result=round(per_call - own, 3),
    )


def _outputs(log: Log, scale: float) -> tuple[int, float, int]:
    """Over the replies whose output was recorded: that, their scaled text, and their calls."""
    replies = [reply for reply in log.replies if reply.usage.output_tokens]
    text = sum(written_tokens(reply) + _reasoning_tokens(reply) for reply in replies)
    billed = sum(reply.usage.output_tokens or 0 for reply in replies)
    return billed, text * scale, sum(len(reply.calls) for reply in replies)


def _reasoning_tokens(reply: Reply) -> int:
    return (
        count_tokens(reply.reasoning) if reply.reasoning_tokens is None else reply.reasoning_tokens
    )


def _unexplained_output(log: Log, tokens: TokenModel) -> float:
    billed, written, calls = _outputs(log, tokens.scale)
    return 1 - (written + calls * tokens.per_tool_call) / billed if billed else 0
