"""Fit the few numbers that turn our token counts into those that a log recorded.

They are a scale on text, an overhead for each message and each tool call, and the size of what
the log leaves out: once for each context, and once for each compaction.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from outlast.bench.analysis.least_squares import bounded_least_squares
from outlast.io.read import limits
from outlast.llm.prompt.counting import TokenModel
from outlast.logs.importer.sizes import (
    PromptSize,
    ReasoningPolicy,
    Size,
    opening_size,
    prompts,
    size,
    thought_tokens,
    tokens_in,
    written_tokens,
)
from outlast.logs.sessions.transcript import Log, LoggedCompaction, ModelCall, Transcript

# Scale, tokens a message, tokens a tool call. A short log says little, so each is drawn towards
# a usual value, with this spread; a call's recorded prompt counts as known to within _NOISE.
_USUAL = np.array([1.1, 4, 15])
_SPREAD = np.array([0.25, 4, 25])
_LOWEST, _HIGHEST = np.array([0.5, 1, 0]), np.array([4, 200, 500])
_NOISE = 0.003
_MOST_CALL_OUTPUT = 60  # tokens that a model writes around one tool call
_SAME_SIZE = 0.1  # logged reasoning this close to what was billed is taken as all of it
_PLATEAU = 0.02  # of the prompt: growth that may go missing before we speak of it
_RECOVERED = 10  # calls of steady growth after that, before they are fitted again
_SAME_SYSTEM = 0.01
_UNEXPLAINED = 0.2  # of the output
_SCALES = (0.01, 100)
_BLOCK = 128  # tokens by which a whole hit may fall short
_LARGEST_OPENING, _USUAL_OPENING = 100_000, 30_000


@dataclass(frozen=True)
class Plateau:
    """The recorded prompt failed to grow between these calls."""

    before: ModelCall
    after: ModelCall


@dataclass(frozen=True)
class TokenFit:
    tokens: TokenModel
    sending: ReasoningPolicy
    calls_used: int
    plateau: Plateau | None
    """The first."""
    scales: dict[ModelCall, float]
    """What takes each prompt the rest of the way to its recorded size."""
    openings: dict[Transcript, float]
    """The size of each context's tools and system prompt."""
    at_bounds: bool


@dataclass(frozen=True)
class _Row:
    prompt: PromptSize
    transcript: Transcript
    opening: Size

    @property
    def recorded(self) -> int:
        return self.prompt.reply.usage.prompt_tokens or 0

    @property
    def model(self) -> str:
        return self.prompt.reply.model

    def size(self, sending: ReasoningPolicy) -> Size:
        return self.opening + self.prompt.history + self.prompt.reasoning[sending]


def fit(log: Log) -> TokenFit | None:
    """Fit the log, and note in it the sizes of what is unseen. None if it has no usage."""
    if not any(reply.usage.prompt_tokens for reply in log.replies):
        return None
    for reply in log.replies:
        reply.thought |= bool(reply.usage.reasoning_tokens)
        thought = 0 if reply.usage.reasoning_tokens else tokens_in(reply.reasoning)
        if (reply.usage.output_tokens or 0) < (written_tokens(reply) + thought) / 2:
            # Claude Code often logs the count from the first moment of the stream.
            reply.usage = replace(reply.usage, output_tokens=None)
    found = _fit(log)
    if (
        not any(r.thought for r in log.replies)
        and _unexplained_output(log, found.tokens) > _UNEXPLAINED
    ):
        for reply in log.replies:
            reply.thought = True  # billed for far more than it wrote: it reasoned out of sight
        found = _fit(log)
    return found


def _fit(log: Log) -> TokenFit:
    rows = _rows(log, {reply: _billed_thought(reply) for reply in log.replies if reply.thought})
    stretches = [_growing_runs(stretch) for stretch in _stretches(rows)]
    steady = [_steady(runs) for runs in stretches]
    used = [run for runs in steady for run in runs if run[0].model == steady[0][0][0].model]
    # Where the log cannot tell them apart, the first of these wins.
    ways: tuple[ReasoningPolicy, ...] = (
        (True, False) if _outlives_turns(rows) else (True, "turn", False)
    )
    solutions = {way: _solve(used, way) for way in ways}
    sending = min(ways, key=lambda way: round(solutions[way][1], 3))
    weights = solutions[sending][0]
    _size_the_unseen([runs[0] for runs in steady], sending, weights)
    thoughts = {reply: _settle_thought(reply, weights[0]) for reply in log.replies if reply.thought}
    scales, openings = {}, dict.fromkeys(log.transcripts, 0.0)
    for row in _rows(log, thoughts):
        transcript, summary = row.transcript, row.prompt.summary
        opening = row.opening + size(transcript.unseen_tokens)
        unseen = summary.unseen_tokens if summary else transcript.unseen_history
        ours = opening + row.prompt.history + row.prompt.reasoning[sending] + size(unseen)
        ours[1] += bool(unseen and not summary and not transcript.inherited)
        scales[row.prompt.reply] = min(
            max(float(row.recorded / (ours @ weights)), _SCALES[0]), _SCALES[1]
        )
        openings[transcript] = float(opening @ weights)
    stalled = next((runs for runs in stretches if runs[1:]), None)
    plateau = stalled and Plateau(stalled[0][-1].prompt.reply, stalled[1][0].prompt.reply)
    at_bounds = bool(np.isclose(weights[:3], _HIGHEST).any() or weights[0] <= _LOWEST[0])
    tokens, calls = _token_model(log, weights), sum(map(len, used))
    return TokenFit(tokens, sending, calls, plateau or None, scales, openings, at_bounds)


def _outlives_turns(rows: list[_Row]) -> bool:
    """Whether the cache often holds where dropping a turn's reasoning would have broken it."""
    held = [
        (row.prompt.reply.usage.cached_tokens or 0) >= before.recorded - _BLOCK
        for before, row in pairwise(rows)
        if row.transcript is before.transcript
        and before.prompt.reasoning["turn"].any()
        and not row.prompt.reasoning["turn"].any()
    ]
    return sum(held) > len(held) / 4


def _rows(log: Log, thoughts: dict[ModelCall, Size]) -> list[_Row]:
    rows = []
    for transcript in log.transcripts:
        opening = opening_size(transcript)
        rows += [_Row(prompt, transcript, opening) for prompt in prompts(transcript, thoughts)]
    return [row for row in rows if row.recorded]


def _billed_thought(reply: ModelCall) -> Size:
    """A log shows at most a digest of most models' reasoning, but its usage gives the size."""
    if reply.usage.reasoning_tokens:
        return size(counted=reply.usage.reasoning_tokens)
    if reply.usage.output_tokens:
        return size(-written_tokens(reply), counted=reply.usage.output_tokens)
    return size(tokens_in(reply.reasoning))


def _settle_thought(reply: ModelCall, scale: float) -> Size:
    text, *_, counted = _billed_thought(reply)
    billed, logged = max(0, round(text + counted / scale)), tokens_in(reply.reasoning)
    if abs(billed - logged) <= _SAME_SIZE * billed:
        return size(logged)
    reply.reasoning_tokens = min(billed, limits.TEXT_TOKENS)
    return size(reply.reasoning_tokens)


def _stretches(rows: list[_Row]) -> list[list[_Row]]:
    """The calls that lack the same unseen text: one context's, between two compactions.

    Only the context's usual model counts, as another has another tokenizer.
    """
    models: defaultdict[Transcript, Counter[str]] = defaultdict(Counter)
    for row in rows:
        models[row.transcript][row.model] += 1
    found = defaultdict(list)
    usual = {transcript: counts.most_common(1)[0][0] for transcript, counts in models.items()}
    for row in rows:
        if row.model == usual[row.transcript]:
            found[row.transcript, row.prompt.summary].append(row)
    return list(found.values())


def _growing_runs(rows: list[_Row]) -> list[list[_Row]]:
    """Split the calls wherever the recorded prompt falls short of even half the new text."""
    starts, missing, since = [0], 0.0, 0
    for at, (before, row) in enumerate(pairwise(rows), 1):
        added = row.prompt.history[0] - before.prompt.history[0]
        # Reasoning may leave the prompt when a turn ends.
        shed = (before.prompt.reasoning["turn"] - row.prompt.reasoning["turn"]).sum()
        since = since if missing else at
        missing = max(0, missing + added / 2 - max(0, shed) - (row.recorded - before.recorded))
        if missing > _PLATEAU * before.recorded:
            starts += range(since, at + 1)
            missing = 0
    return [rows[start:end] for start, end in pairwise([*starts, len(rows)])]


def _steady(runs: list[list[_Row]]) -> list[list[_Row]]:
    """The runs to learn from. The last call before a stall may be cut short already."""
    first, *later = [*(run[:-1] or run for run in runs[:-1]), runs[-1]]
    return [first, *(run for run in later if len(run) >= _RECOVERED)]


def _solve(runs: list[list[_Row]], sending: ReasoningPolicy) -> tuple[Size, float]:
    """The weight of each part of a size, by least squares on relative error, and the misfit."""
    equations = [_equations(run, sending) for run in runs]
    usual = np.column_stack([np.diag(1 / _SPREAD), _USUAL / _SPREAD])
    # Centring a run takes its unseen text out of the problem.
    centred = [(table - np.average(table, 0, trust**2), trust) for table, trust in equations]
    for first in (centred[0], equations[0]):
        weighted = [table * trust[:, None] for table, trust in (first, *centred[1:])]
        system = np.vstack([usual, *weighted])
        solution = bounded_least_squares(system[:, :3], system[:, 3], _LOWEST, _HIGHEST)
        weights = np.append(solution.weights.round(3), 1)
        # Unseen text cannot be less than none. If it comes out so, solve again with none.
        if runs[0][0].prompt.summary or _unseen(equations[0], weights) >= 0:
            break
    return weights, solution.squared_error / 2


def _equations(rows: list[_Row], sending: ReasoningPolicy) -> tuple[Size, Size]:
    """For each call: its text, messages and calls, then the tokens they must explain."""
    table = np.array([row.size(sending) for row in rows])
    recorded = np.array([row.recorded for row in rows])
    table[:, 3] = recorded - table[:, 3]
    return table, 1 / (_NOISE * recorded)


def _unseen(equations: tuple[Size, Size], weights: Size) -> float:
    """In our tokens."""
    table, trust = equations
    return float(np.average(table[:, 3] - table[:, :3] @ weights[:3], 0, trust**2) / weights[0])


def _size_the_unseen(runs: list[list[_Row]], sending: ReasoningPolicy, weights: Size) -> None:
    """What a compaction removes was history, as in a log that starts in mid-session."""
    found: defaultdict[Transcript, dict[LoggedCompaction | None, int]] = defaultdict(dict)
    for run in runs:
        unseen = min(round(_unseen(_equations(run, sending), weights)), limits.TEXT_TOKENS)
        found[run[0].transcript][run[0].prompt.summary] = max(0, unseen)
    sizes: set[int] = set()
    for transcript, stretches in found.items():
        first, least = next(iter(stretches.values())), min(stretches.values())
        opening = least if 2 * least < first else first
        opening = _USUAL_OPENING if opening > _LARGEST_OPENING else opening
        # Sub-agents of one kind share a system prompt, and so its place in the cache.
        alike = (other for other in sizes if abs(other - opening) <= _SAME_SYSTEM * other)
        transcript.unseen_tokens = next(alike, opening)
        sizes.add(transcript.unseen_tokens)
        for summary, unseen in stretches.items():
            if summary:
                summary.unseen_tokens = max(0, unseen - transcript.unseen_tokens)
            else:
                transcript.unseen_history = unseen - opening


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
    text = sum(written_tokens(reply) + thought_tokens(reply) for reply in replies)
    billed = sum(reply.usage.output_tokens or 0 for reply in replies)
    return billed, text * scale, sum(len(reply.calls) for reply in replies)


def _unexplained_output(log: Log, tokens: TokenModel) -> float:
    billed, written, calls = _outputs(log, tokens.scale)
    return 1 - (written + calls * tokens.per_tool_call) / billed if billed else 0
