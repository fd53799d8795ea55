"""What to tell the user of an import: what was found, what was fitted, and what to doubt."""

from collections.abc import Iterator, Mapping

import numpy as np

from outlast.io.write.figures import listed, plural
from outlast.logs.importer.fit import TokenFit
from outlast.logs.importer.logged_provider import UNNAMED
from outlast.logs.sessions.transcript import Log, LoggedCompaction

_POOR_MEDIAN, _POOR_TAIL = 0.01, 0.03
_SENDING = {
    True: "stays in the prompt",
    "turn": "stays until the turn ends",
    False: "is not sent back",
}


def contents(log: Log) -> str:
    calls = list(log.calls)
    reads = [(call.access, call.result) for call in calls if call.access.read]
    found = [plural(len(log.main.replies), "model call")]
    if log.agents:
        more = sum(len(agent.replies) for agent in log.agents)
        found.append(f"{more:,} more in {plural(len(log.agents), 'sub-agent or side request')}")
    if summaries := sum(isinstance(e, LoggedCompaction) for t in log.transcripts for e in t.events):
        found.append(plural(summaries, "compaction"))
    edits = sum(bool(call.access.edits) for call in calls)
    return (
        f"{log.format} log: {', '.join(found)}. Of {plural(len(calls), 'tool call')}, recognised "
        f"{plural(len(reads), 'read')} ({len(reads) - len(set(reads)):,} repeated) and "
        f"{plural(edits, 'edit')}."
    )


def fitted(log: Log, fit: TokenFit | None) -> str:
    if fit is None:
        return "It records no usage, so nothing was fitted: what it leaves out is not counted."
    tokens = fit.tokens
    numbers = [
        f"text × {tokens.scale:.3f}",
        f"{tokens.per_message:+.0f} a message",
        f"{tokens.per_tool_call + tokens.per_tool_result:+.0f} a tool call",
        f"{log.main.unseen_tokens * tokens.scale:,.0f} tokens of unseen system prompt and tools",
    ]
    if history := log.main.unseen_history * tokens.scale:
        numbers.append(f"{history:,.0f} of history from before the log starts")
    if log.agents:
        numbers.append("the same for each sub-agent")
    if any(
        isinstance(e, LoggedCompaction) and e.unseen_tokens
        for t in log.transcripts
        for e in t.events
    ):
        numbers.append("what came unseen with each compaction")
    reasoning = ""
    if any(reply.thought for reply in log.replies):
        reasoning = f" Reasoning is sized from the usage, and {_SENDING[fit.sending]}."
    median, tail = _errors(fit)
    return (
        f"Fitted to the usage of {plural(fit.calls_used, 'call')}: {', '.join(numbers)}."
        f"{reasoning} Prompts are off by {median:.1%} at the median and {tail:.1%} at the 95th "
        "percentile, and are scaled to their recorded sizes."
    )


def unpriced(models: Mapping[str, Mapping[str, object]]) -> Iterator[str]:
    if names := [str(model["name"]) for model in models.values() if "prices" not in model]:
        why, fix = f"no price is known for {listed(names)}", "--prices FILE"
        if names == [UNNAMED]:
            why, fix = "it names no model", "--price"
        yield f"{why}, so costs are unknown. Give {fix}, or a --model to price it as."


def doubts(log: Log, fit: TokenFit | None) -> Iterator[str]:
    yield from (*log.faults, *log.warnings)
    if log.unknown:
        kinds = ", ".join(
            f"{kind[:40] or 'untyped'} ({n})" for kind, n in log.unknown.most_common(10)
        )
        yield f"skipped {plural(log.unknown.total(), 'record')} of unknown type: {kinds}."
    if log.main.inherited:
        yield "it opens with history from before its first call, which becomes one message."
    if log.abandoned:
        yield f"left out {plural(log.abandoned, 'model call')} that the session went back on."
    if log.repeated:
        echoes = f"{log.repeated:,} echo{'es' * (log.repeated > 1)}"
        yield f"left out {echoes} of the response before, usage and all."
    if fit is None:
        return
    if plateau := fit.plateau:
        own = next(t.replies for t in log.transcripts if plateau.after in t.replies)
        number = own.index(plateau.after) + 1
        whose = "" if plateau.after in log.main.replies else " of a sub-agent"
        yield (
            f"the recorded prompt stops growing at call {number}"
            f"{whose} ({plateau.before.usage.prompt_tokens:,} tokens, then "
            f"{plateau.after.usage.prompt_tokens:,}). The server truncated it, or the agent "
            "dropped something. A replay scales every arm's prompt down to match."
        )
    median, tail = _errors(fit)
    is_poor = (median > _POOR_MEDIAN or tail > _POOR_TAIL) and not fit.plateau
    if fit.at_bounds or (is_poor and len({reply.model for reply in log.replies}) < 2):
        how = "ran to its bounds" if fit.at_bounds else "is poor"
        yield (
            f"the fit {how}: the agent sent text that is not in its log. Prompts are scaled to "
            "their recorded sizes, but what an arm saves is less sure."
        )


def _errors(fit: TokenFit) -> tuple[float, float]:
    median, tail = np.percentile([abs(1 / scale - 1) for scale in fit.scales.values()], [50, 95])
    return float(median), float(tail)
