"""Fits the few numbers that turn our token counts into those that a log recorded.

Three weights are fitted by least squares: a scale on text, an overhead for each message, and one
for each tool call. What then remains of each prompt is put down to unseen text, which the model
was sent but the log leaves out, such as the system prompt. That has one size for each context,
and one for each compaction.

A `Size` is a vector of text tokens, messages, tool calls and tokens that the provider counted
itself. Its dot product with the weights, of which the fourth is always 1, predicts a prompt.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from outlast.bench.analysis.least_squares import Solution, bounded_least_squares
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

# These are the positions of the parts of a Size, and of their weights.
_TEXT, _MESSAGES, _COUNTED = 0, 1, 3
_FITTED = slice(_COUNTED)
# Each array holds the scale, the tokens for a message and the tokens for a tool call. A short log
# says little, so each weight is drawn towards its usual value, with this spread.
_USUAL = np.array([1.1, 4, 15])
_SPREAD = np.array([0.25, 4, 25])
_LOWEST, _HIGHEST = np.array([0.5, 1, 0]), np.array([4, 200, 500])
# A call's recorded prompt counts as known to within this share.
_NOISE = 0.003
# A model writes at most this many tokens around one tool call.
_MOST_CALL_OUTPUT = 60
# Logged reasoning within this share of what was billed is taken to be all of it.
_WHOLE_REASONING_MARGIN = 0.1
# A plateau begins once the growth that has gone missing is this share of the prompt.
_PLATEAU_SHARE = 0.02
# After a plateau, calls are fitted again only if this many in a row grow steadily.
_CALLS_TO_RECOVER = 10
# Unseen system prompts whose sizes are within this share are taken to be the same.
_SAME_SYSTEM_MARGIN = 0.01
# If more than this share of the output is unexplained, the model reasoned without logging it.
_MOST_UNEXPLAINED_OUTPUT = 0.2
_LOWEST_CALL_SCALE, _HIGHEST_CALL_SCALE = 0.01, 100
# A full cache hit may fall short of the previous prompt by this many tokens.
_CACHE_BLOCK = 128
# Unseen text too large to be a system prompt is taken for a usual one, followed by history.
_LARGEST_OPENING, _USUAL_OPENING = 100_000, 30_000


@dataclass(frozen=True)
class Plateau:
    """The recorded prompt failed to grow between these calls."""

    before: ModelCall
    after: ModelCall


@dataclass(frozen=True)
class TokenFit:
    """How our token counts map onto those of one log."""

    tokens: TokenModel
    sending: ReasoningPolicy
    """The way of sending reasoning back that explains the log best."""
    calls_used: int
    """How many calls the weights were fitted to."""
    plateau: Plateau | None
    """The first plateau in the log, if there is one."""
    scales: dict[ModelCall, float]
    """For each call, the factor that takes its fitted size to its recorded size."""
    openings: dict[Transcript, float]
    """The size of each context's tools and system prompt."""
    at_bounds: bool
    """Whether a weight stopped at an implausible limit, so that the fit is doubtful."""


@dataclass(frozen=True)
class _Row:
    """One call whose prompt size the log recorded."""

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


class _Equations(NamedTuple):
    """The linear equations of some calls, with one row for each call."""

    table: Size
    """The call's text, messages and tool calls, then the tokens that those must explain."""
    precision: Size
    """The reciprocal of the noise in the call's recorded size."""


def fit(log: Log) -> TokenFit | None:
    """Fit the log, and write into it the sizes of its unseen text and reasoning.

    Returns None if the log recorded no prompt sizes.
    """
    if not any(reply.usage.prompt_tokens for reply in log.replies):
        return None
    for reply in log.replies:
        reply.thought |= bool(reply.usage.reasoning_tokens)
        reasoning = 0 if reply.usage.reasoning_tokens else tokens_in(reply.reasoning)
        if (reply.usage.output_tokens or 0) < (written_tokens(reply) + reasoning) / 2:
            # Claude Code often logs the count from the first moment of the stream.
            reply.usage = replace(reply.usage, output_tokens=None)
    fitted = _fit(log)
    shows_reasoning = any(reply.thought for reply in log.replies)
    if not shows_reasoning and _unexplained_output(log, fitted.tokens) > _MOST_UNEXPLAINED_OUTPUT:
        # The model was billed for far more than it wrote, so it reasoned out of sight.
        for reply in log.replies:
            reply.thought = True
        fitted = _fit(log)
    return fitted


def _fit(log: Log) -> TokenFit:
    reasoned = [reply for reply in log.replies if reply.thought]
    rows = _rows(log, {reply: _billed_reasoning(reply) for reply in reasoned})
    stretches = [_growing_runs(stretch) for stretch in _stretches(rows)]
    steady = [_runs_to_fit(runs) for runs in stretches]
    steady_runs = [run for runs in steady for run in runs]
    first_model = steady_runs[0][0].model
    used = [run for run in steady_runs if run[0].model == first_model]

    # Where the log cannot tell the policies apart, the first of them wins.
    policies: tuple[ReasoningPolicy, ...] = (
        (True, False) if _reasoning_outlives_turns(rows) else (True, "turn", False)
    )
    solutions = {policy: _solve(used, policy) for policy in policies}
    # The squared error is halved to make it a log-likelihood, and tiny differences are ignored.
    sending = min(policies, key=lambda policy: round(solutions[policy].squared_error / 2, 3))
    weights = solutions[sending].weights

    _record_unseen_sizes([runs[0] for runs in steady], sending, weights)
    reasoning = {reply: _record_reasoning_size(reply, weights[_TEXT]) for reply in reasoned}
    scales = {}
    openings = dict.fromkeys(log.transcripts, 0.0)
    for row in _rows(log, reasoning):
        opening = row.opening + size(row.transcript.unseen_tokens)
        scales[row.prompt.reply] = _call_scale(row, opening, sending, weights)
        openings[row.transcript] = float(opening @ weights)
    is_at_highest = np.isclose(weights[_FITTED], _HIGHEST).any()
    return TokenFit(
        tokens=_token_model(log, weights),
        sending=sending,
        calls_used=sum(map(len, used)),
        plateau=_first_plateau(stretches),
        scales=scales,
        openings=openings,
        at_bounds=bool(is_at_highest or weights[_TEXT] <= _LOWEST[_TEXT]),
    )


def _call_scale(row: _Row, opening: Size, sending: ReasoningPolicy, weights: Size) -> float:
    """The call's recorded size divided by its fitted size, unseen text included."""
    transcript, summary = row.transcript, row.prompt.summary
    unseen = summary.unseen_tokens if summary else transcript.unseen_history
    prompt = opening + row.prompt.history + row.prompt.reasoning[sending] + size(unseen)
    if unseen and not summary and not transcript.inherited:
        prompt[_MESSAGES] += 1  # Unseen history is sent as a message of its own.
    scale = float(row.recorded / (prompt @ weights))
    return min(max(scale, _LOWEST_CALL_SCALE), _HIGHEST_CALL_SCALE)


def _first_plateau(stretches: list[list[list[_Row]]]) -> Plateau | None:
    """Where a stretch was first split into runs, since its prompt had stopped growing."""
    for runs in stretches:
        if len(runs) > 1:
            return Plateau(before=runs[0][-1].prompt.reply, after=runs[1][0].prompt.reply)
    return None


def _reasoning_outlives_turns(rows: list[_Row]) -> bool:
    """Whether the cache often holds where dropping a turn's reasoning would have broken it."""
    held = [
        (row.prompt.reply.usage.cached_tokens or 0) >= before.recorded - _CACHE_BLOCK
        for before, row in pairwise(rows)
        if row.transcript is before.transcript
        and before.prompt.reasoning["turn"].any()
        and not row.prompt.reasoning["turn"].any()
    ]
    return sum(held) > len(held) / 4


def _rows(log: Log, thoughts: dict[ModelCall, Size]) -> list[_Row]:
    """A row for each call whose prompt was recorded, given the size of each reply's reasoning."""
    rows = []
    for transcript in log.transcripts:
        opening = opening_size(transcript)
        rows += [_Row(prompt, transcript, opening) for prompt in prompts(transcript, thoughts)]
    return [row for row in rows if row.recorded]


def _billed_reasoning(reply: ModelCall) -> Size:
    """The size of a reply's reasoning, from its usage where possible.

    A log shows at most a digest of most models' reasoning, so its text is the last resort.
    """
    if reply.usage.reasoning_tokens:
        return size(counted=reply.usage.reasoning_tokens)
    if reply.usage.output_tokens:
        return size(-written_tokens(reply), counted=reply.usage.output_tokens)
    return size(tokens_in(reply.reasoning))


def _record_reasoning_size(reply: ModelCall, scale: float) -> Size:
    """The size of a reply's reasoning in our tokens, noted on the reply if its text differs."""
    text, *_, counted = _billed_reasoning(reply)
    billed = max(0, round(text + counted / scale))
    logged = tokens_in(reply.reasoning)
    if abs(billed - logged) <= _WHOLE_REASONING_MARGIN * billed:
        return size(logged)
    reply.reasoning_tokens = min(billed, limits.TEXT_TOKENS)
    return size(reply.reasoning_tokens)


def _stretches(rows: list[_Row]) -> list[list[_Row]]:
    """Group the calls that lack the same unseen text: one context's, between two compactions.

    Only the context's usual model counts, as another has another tokenizer.
    """
    models: defaultdict[Transcript, Counter[str]] = defaultdict(Counter)
    for row in rows:
        models[row.transcript][row.model] += 1
    stretches = defaultdict(list)
    usual = {transcript: counts.most_common(1)[0][0] for transcript, counts in models.items()}
    for row in rows:
        if row.model == usual[row.transcript]:
            stretches[row.transcript, row.prompt.summary].append(row)
    return list(stretches.values())


def _growing_runs(rows: list[_Row]) -> list[list[_Row]]:
    """Split the calls wherever the recorded prompt falls short of even half the new text."""
    starts = [0]
    missing, missing_since = 0.0, 0
    for index, (before, row) in enumerate(pairwise(rows), 1):
        added = row.prompt.history[_TEXT] - before.prompt.history[_TEXT]
        # Reasoning may leave the prompt when a turn ends.
        removed = (before.prompt.reasoning["turn"] - row.prompt.reasoning["turn"]).sum()
        growth = row.recorded - before.recorded
        if not missing:
            missing_since = index
        missing = max(0, missing + added / 2 - max(0, removed) - growth)
        if missing > _PLATEAU_SHARE * before.recorded:
            starts += range(missing_since, index + 1)
            missing = 0
    return [rows[start:end] for start, end in pairwise([*starts, len(rows)])]


def _runs_to_fit(runs: list[list[_Row]]) -> list[list[_Row]]:
    """The runs to learn from: the first, and any later one that grew steadily for long enough."""
    # The last call before a plateau may be cut short already, so it is left out.
    trimmed = [run[:-1] if len(run) > 1 else run for run in runs[:-1]]
    first, *later = [*trimmed, runs[-1]]
    return [first, *(run for run in later if len(run) >= _CALLS_TO_RECOVER)]


def _solve(runs: list[list[_Row]], sending: ReasoningPolicy) -> Solution:
    """Fit the weight of each part of a size, by least squares on relative error."""
    equations = [_equations(run, sending) for run in runs]
    prior = np.column_stack([np.diag(1 / _SPREAD), _USUAL / _SPREAD])
    # Centring a run takes its unseen text out of the problem.
    centred = [
        _Equations(table - np.average(table, axis=0, weights=precision**2), precision)
        for table, precision in equations
    ]
    for first in (centred[0], equations[0]):
        weighted = [table * precision[:, None] for table, precision in (first, *centred[1:])]
        system = np.vstack([prior, *weighted])
        solution = bounded_least_squares(system[:, _FITTED], system[:, _COUNTED], _LOWEST, _HIGHEST)
        weights = np.append(solution.weights.round(3), 1)
        # Unseen text cannot be less than none. If it comes out so, solve again with none.
        if runs[0][0].prompt.summary or _unseen_tokens(equations[0], weights) >= 0:
            break
    return Solution(weights, solution.squared_error)


def _equations(rows: list[_Row], sending: ReasoningPolicy) -> _Equations:
    table = np.array([row.size(sending) for row in rows])
    recorded = np.array([row.recorded for row in rows])
    table[:, _COUNTED] = recorded - table[:, _COUNTED]
    return _Equations(table, 1 / (_NOISE * recorded))


def _unseen_tokens(equations: _Equations, weights: Size) -> float:
    """The mean size of what the weights leave unexplained in these prompts, in our tokens."""
    table, precision = equations
    unexplained = table[:, _COUNTED] - table[:, _FITTED] @ weights[_FITTED]
    return float(np.average(unexplained, weights=precision**2) / weights[_TEXT])


def _record_unseen_sizes(runs: list[list[_Row]], sending: ReasoningPolicy, weights: Size) -> None:
    """Divide each context's unseen text into system prompt, history and compactions' summaries."""
    unseen_sizes: defaultdict[Transcript, dict[LoggedCompaction | None, int]] = defaultdict(dict)
    for run in runs:
        unseen = min(round(_unseen_tokens(_equations(run, sending), weights)), limits.TEXT_TOKENS)
        unseen_sizes[run[0].transcript][run[0].prompt.summary] = max(0, unseen)
    system_sizes: set[int] = set()
    for transcript, stretches in unseen_sizes.items():
        first, least = next(iter(stretches.values())), min(stretches.values())
        # Unseen text that a compaction removes was history, as in a log that starts mid-session.
        opening = least if least < first / 2 else first
        if opening > _LARGEST_OPENING:
            opening = _USUAL_OPENING
        # Sub-agents of one kind share a system prompt, and so its place in the cache.
        alike = (
            known for known in system_sizes if abs(known - opening) <= _SAME_SYSTEM_MARGIN * known
        )
        transcript.unseen_tokens = next(alike, opening)
        system_sizes.add(transcript.unseen_tokens)
        for summary, unseen in stretches.items():
            if summary:
                summary.unseen_tokens = max(0, unseen - transcript.unseen_tokens)
            else:
                transcript.unseen_history = unseen - opening


def _token_model(log: Log, weights: Size) -> TokenModel:
    """The weights as a token model.

    Prompts show only what a tool call and its result add together. Outputs show the call's share.
    """
    scale, per_message, per_call = map(float, weights[_FITTED])
    billed, written, calls = _output_totals(log, scale)
    extra_per_call = (billed - written) / calls if calls else 0
    call_overhead = round(min(max(0, extra_per_call), _MOST_CALL_OUTPUT), 1)
    return TokenModel(
        scale=scale,
        per_message=per_message,
        per_tool_call=call_overhead,
        per_tool_result=round(per_call - call_overhead, 3),
    )


def _output_totals(log: Log, scale: float) -> tuple[int, float, int]:
    """The billed output, scaled text and tool calls of the replies whose output was recorded."""
    replies = [reply for reply in log.replies if reply.usage.output_tokens]
    text = sum(written_tokens(reply) + thought_tokens(reply) for reply in replies)
    billed = sum(reply.usage.output_tokens or 0 for reply in replies)
    return billed, text * scale, sum(len(reply.calls) for reply in replies)


def _unexplained_output(log: Log, tokens: TokenModel) -> float:
    """The share of the billed output that the replies' text and tool calls do not explain."""
    billed, written, calls = _output_totals(log, tokens.scale)
    return 1 - (written + calls * tokens.per_tool_call) / billed if billed else 0
