"""Describes an import to the user: what the log holds, what was fitted, and any warnings."""

from collections.abc import Iterator, Mapping

import numpy as np

from outlast.io.write.formatting import listed, plural
from outlast.llm.providers.price_book import UNNAMED
from outlast.llm.providers.public_prices import UPGRADE
from outlast.logs.importer.fit import TokenFit
from outlast.logs.sessions.transcript import Log, LoggedCompaction

# A fit is poor if its relative error exceeds these, at the median or at the 95th percentile.
_POOR_MEDIAN, _POOR_TAIL = 0.01, 0.03
_MAX_TYPES_LISTED = 10
_MAX_TYPE_LENGTH = 40
_REASONING_PHRASES = {
    True: "stays in the prompt",
    "turn": "stays until the turn ends",
    False: "is not sent back",
}


def describe_contents(log: Log) -> str:
    """Summarise the log's model calls, compactions, file reads and edits."""
    calls = list(log.calls)
    reads = [(call.access, call.result) for call in calls if call.access.read]
    counts = [plural(len(log.main.replies), "model call")]
    if log.agents:
        more = sum(len(agent.replies) for agent in log.agents)
        counts.append(f"{more:,} more in {plural(len(log.agents), 'sub-agent or side request')}")
    if compactions := _compactions(log):
        counts.append(plural(len(compactions), "compaction"))
    edits = sum(bool(call.access.edits) for call in calls)
    return (
        f"{log.format} log: {', '.join(counts)}. Of {plural(len(calls), 'tool call')}, recognised "
        f"{plural(len(reads), 'read')} ({len(reads) - len(set(reads)):,} repeated) and "
        f"{plural(edits, 'edit')}."
    )


def describe_fit(log: Log, fit: TokenFit | None) -> str:
    """Summarise the fitted parameters, and how well they predict the recorded prompt sizes."""
    if fit is None:
        return "It records no usage, so nothing was fitted: what it leaves out is not counted."
    tokens = fit.tokens
    parameters = [
        f"text × {tokens.scale:.3f}",
        f"{tokens.per_message:+.0f} a message",
        f"{tokens.per_tool_call + tokens.per_tool_result:+.0f} a tool call",
        f"{log.main.unseen_tokens * tokens.scale:,.0f} tokens of unseen system prompt and tools",
    ]
    if history := log.main.unseen_history * tokens.scale:
        parameters.append(f"{history:,.0f} of history from before the log starts")
    if log.agents:
        parameters.append("the same for each sub-agent")
    if any(compaction.unseen_tokens for compaction in _compactions(log)):
        parameters.append("what came unseen with each compaction")
    reasoning = ""
    if any(reply.thought for reply in log.replies):
        reasoning = f" Reasoning is sized from the usage, and {_REASONING_PHRASES[fit.sending]}."
    median, tail = _fit_errors(fit)
    return (
        f"Fitted to the usage of {plural(fit.calls_used, 'call')}: {', '.join(parameters)}."
        f"{reasoning} Prompts are off by {median:.1%} at the median and {tail:.1%} at the 95th "
        "percentile, and are scaled to their recorded sizes."
    )


def price_warnings(models: Mapping[str, Mapping[str, object]]) -> Iterator[str]:
    """Yield a warning if any of the scenario's models has no prices."""
    if names := [str(model["name"]) for model in models.values() if "prices" not in model]:
        why = f"no price is known for {listed([*dict.fromkeys(names)])}"
        fix = f"Give --prices FILE, or a --model to price it as. For a new model, try `{UPGRADE}`."
        if names == [UNNAMED]:
            why, fix = "it names no model", "Give --price, or a --model to price it as."
        yield f"{why}, so costs are unknown. {fix}"


def log_warnings(log: Log, fit: TokenFit | None) -> Iterator[str]:
    """Yield a warning for each way in which a replay may differ from the logged session."""
    yield from (*log.faults, *log.warnings)
    if log.unknown:
        kinds = ", ".join(
            f"{kind[:_MAX_TYPE_LENGTH] or 'untyped'} ({count})"
            for kind, count in log.unknown.most_common(_MAX_TYPES_LISTED)
        )
        yield f"skipped {plural(log.unknown.total(), 'record')} of unknown type: {kinds}."
    if log.main.inherited:
        yield "it opens with history from before its first call, which becomes one message."
    if log.abandoned:
        yield f"left out {plural(log.abandoned, 'model call')} that the session went back on."
    if log.repeated:
        echoes = f"{log.repeated:,} echo{'es' if log.repeated > 1 else ''}"
        yield f"left out {echoes} of the response before, usage and all."
    if fit is not None:
        yield from _fit_warnings(log, fit)


def _fit_warnings(log: Log, fit: TokenFit) -> Iterator[str]:
    if plateau := fit.plateau:
        replies = next(t.replies for t in log.transcripts if plateau.after in t.replies)
        number = replies.index(plateau.after) + 1
        whose = "" if plateau.after in log.main.replies else " of a sub-agent"
        yield (
            f"the recorded prompt stops growing at call {number}"
            f"{whose} ({plateau.before.usage.prompt_tokens:,} tokens, then "
            f"{plateau.after.usage.prompt_tokens:,}). The server truncated it, or the agent "
            "dropped something. A replay scales every arm's prompt down to match."
        )
    median, tail = _fit_errors(fit)
    is_poor = (median > _POOR_MEDIAN or tail > _POOR_TAIL) and not fit.plateau
    has_one_model = len({reply.model for reply in log.replies}) < 2
    if fit.at_bounds or (is_poor and has_one_model):
        how = "ran to its bounds" if fit.at_bounds else "is poor"
        yield (
            f"the fit {how}: the agent sent text that is not in its log. Prompts are scaled to "
            "their recorded sizes, but what an arm saves is less sure."
        )


def _compactions(log: Log) -> list[LoggedCompaction]:
    events = (event for transcript in log.transcripts for event in transcript.events)
    return [event for event in events if isinstance(event, LoggedCompaction)]


def _fit_errors(fit: TokenFit) -> tuple[float, float]:
    """Return the median and 95th percentile of the relative error in fitted prompt sizes."""
    median, tail = np.percentile([abs(1 / scale - 1) for scale in fit.scales.values()], [50, 95])
    return float(median), float(tail)
