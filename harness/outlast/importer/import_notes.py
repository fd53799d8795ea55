"""What to tell the user of an import: what was found, what was fitted, and what to doubt."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator

import numpy as np

from outlast import bundled
from outlast.display.figures import plural
from outlast.importer.fit import Fit
from outlast.inputs.yaml_files import read_yaml
from outlast.logs.transcript import Compacted, Log

_POOR_MEDIAN, _POOR_TAIL = 0.01, 0.03
_SENDING = {
    True: "stays in the prompt",
    "turn": "stays until the turn ends",
    False: "is not sent back",
}
_FAMILIES = (
    ("claude", "anthropic"),
    (r"gpt-(4|5(?!\.[6-9]))|\bo[134]\b|codex", "openai-blocks"),
    ("gpt-[5-9]", "openai"),
    ("deepseek", "deepseek"),
    ("gemini", "gemini"),
    ("grok", "xai"),
    ("kimi", "moonshot"),
    ("glm", "zai"),
)


def contents(log: Log) -> str:
    calls = list(log.calls)
    reads = [(call.access, call.result) for call in calls if call.access.read]
    found = [plural(len(log.main.replies), "model call")]
    if log.agents:
        more = sum(len(agent.replies) for agent in log.agents)
        found.append(f"{more:,} more in {plural(len(log.agents), 'sub-agent or side request')}")
    if summaries := sum(isinstance(e, Compacted) for t in log.transcripts for e in t.events):
        found.append(plural(summaries, "compaction"))
    edits = sum(bool(call.access.edits) for call in calls)
    return (
        f"{log.format} log: {', '.join(found)}. Of {plural(len(calls), 'tool call')}, recognised "
        f"{plural(len(reads), 'read')} ({len(reads) - len(set(reads)):,} repeated) and "
        f"{plural(edits, 'edit')}."
    )


def fitted(log: Log, fit: Fit | None) -> str:
    if fit is None:
        return "It records no usage, so nothing was fitted: what it leaves out is not counted."
    tokens = fit.tokens
    numbers = [
        f"text × {tokens.scale:.3f}",
        f"{tokens.per_message:+.0f} a message",
        f"{tokens.per_tool_call + tokens.per_tool_result:+.0f} a tool call",
        f"{log.main.unseen_tokens * tokens.scale:,.0f} tokens of unseen system prompt and tools",
    ]
    if log.agents:
        numbers.append("the same for each sub-agent")
    if any(isinstance(e, Compacted) and e.unseen_tokens for t in log.transcripts for e in t.events):
        numbers.append("what came unseen with each compaction")
    reasoning = ""
    if any(reply.thought for reply in log.replies):
        reasoning = f" Reasoning is sized from the usage, and {_SENDING[fit.sending]}."
    median, tail = _errors(fit)
    return (
        f"Fitted to the usage of {plural(fit.calls_used, 'call')}: {', '.join(numbers)}."
        f"{reasoning} Prompts are off by {median:.1%} at the median and {tail:.1%} at the 95th "
        "percentile."
    )


def warm_start(log: Log) -> str:
    cached = log.main.replies[0].usage.cached_tokens
    return f"Its first call found {cached:,} tokens cached; a replay starts cold." if cached else ""


def doubts(log: Log, fit: Fit | None) -> Iterator[str]:
    yield from (*log.faults, *log.warnings)
    if log.unknown:
        kinds = ", ".join(
            f"{kind[:40] or 'untyped'} ({n})" for kind, n in log.unknown.most_common(10)
        )
        yield f"skipped {plural(log.unknown.total(), 'record')} of unknown type: {kinds}."
    if log.main.inherited:
        yield "it opens with history from before its first call, which becomes one user message."
    if log.abandoned:
        yield f"left out {plural(log.abandoned, 'model call')} that the session went back on."
    if log.repeated:
        echoes = f"{log.repeated:,} echo{'es' * (log.repeated > 1)}"
        yield f"left out {echoes} of the response before, usage and all."
    models = _models(log)
    if len(models) > 1:
        listed = ", ".join(f"{model} ({plural(n, 'call')})" for model, n in models.most_common())
        yield (
            f"the model switches: {listed}. Each has its own tokenizer, cache and prices, but a "
            "replay has one, so it will differ from what was recorded."
        )
    if others := {r.model for agent in log.agents for r in agent.replies} - {"", *models}:
        yield f"sub-agents used {', '.join(sorted(others))}. A replay prices all calls alike."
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
            "dropped something. A replay sends everything, so from there on it is larger."
        )
    median, tail = _errors(fit)
    if (median > _POOR_MEDIAN or tail > _POOR_TAIL) and len(models) < 2 and not fit.plateau:
        yield "the fit is poor: the agent sent text that is not in its log. See the `recorded` row."


def provider_flags(log: Log) -> str:
    """The flags that choose the cache rule and prices of the log's model, if we have them."""
    model = next((model for model, _ in _models(log).most_common()), "").rpartition("/")[2]
    for name, path in bundled.providers().items():
        if model and read_yaml(path).data.get("model") == model:
            return f"--provider {name}"
    family = next((name for pattern, name in _FAMILIES if re.search(pattern, model.lower())), "")
    if family == "anthropic" and any(call.hourly_tokens for call in log.billed):
        family = "anthropic-1h"
    return family and f"--provider {family} --model {shlex.quote(model)}"


def _models(log: Log) -> Counter[str]:
    return Counter(reply.model for reply in log.main.replies if reply.model)


def _errors(fit: Fit) -> tuple[float, float]:
    median, tail = np.percentile(np.abs(fit.errors), [50, 95])
    return float(median), float(tail)
