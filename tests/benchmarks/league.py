"""`make libraries`: the libraries' context strategies beside our arms, as Markdown.

The logs are read from the folder that OUTLAST_CORPUS names.
"""

import argparse
import logging
import os
import tempfile
from importlib.metadata import version
from pathlib import Path

import outlast
from benchmarks.tabulating import markdown
from support.offline import stay_offline

WINDOW = 128_000
SCENARIOS = ("bugfix", "agent-day")
# Of each agent, the corpus's longest session that the agent did not compact itself.
LOGS = {
    "Claude Code": "corpus/claude-code/agent-swarm_b468dabbd9692.jsonl.gz",
    "Codex": "corpus/codex/entire-graph_4b18f6ff334a0.jsonl.gz",
    "mini-swe-agent": "corpus/mini-swe-agent/mini-swe-agent_sqlfluff__sqlfluff-1733.json.gz",
}
THEIRS = {
    "langchain_summary": "LangChain `SummarizationMiddleware`",
    "langchain_clear": "LangChain `ContextEditingMiddleware`",
    "pydantic_clear": "pydantic-ai `ClearToolResults`",
    "pydantic_dedupe": "pydantic-ai `DeduplicateFileReads`",
    "pydantic_window": "pydantic-ai `SlidingWindowCompaction`",
    "pydantic_summary": "pydantic-ai `SummarizingCompaction`",
    "pydantic_in_context": "pydantic-ai `InContextCompaction`",
    "pydantic_tiered": "pydantic-ai `TieredCompaction`",
    "agents_trimmer": "Agents SDK `ToolOutputTrimmer`",
    "litellm_trim": "LiteLLM `trim_messages`",
    "litellm_compress": "LiteLLM `compress`",
    "headroom_compress": "headroom `compress`",
}
OURS = ("prefix", "dedupe-reads", "clear-tool-results", "summarise", "cache-aware")
# The providers' own edits, at about 100,000 tokens, by the provider that has them. Another
# provider has other prices, so `summarise` plays there too, for comparison.
AT_THE_SERVER = {
    "anthropic": ("anthropic-clearing", "anthropic-compaction:trigger=100k"),
    "openai-responses": ("openai-compaction:compact_threshold=100k",),
}
BESIDE_THEM = "summarise"
MODELLED = "modelled from documentation"
YARDSTICK = "hindsight"
MOST_MISSING = 0.05
_ENDS = {"exhausted": "full at", "error": "fails at"}
PACKAGES = ("langchain", "pydantic-ai-slim", "pydantic-ai-harness", "openai-agents", "litellm")
STRATEGIES = Path(__file__).with_name("strategies.py")


def marks(trial):
    forgets, misses = trial["forgotten"] or trial["lost"], (trial["missing"] or 0) > MOST_MISSING
    return "†" * bool(forgets) + "‡" * misses


def cell(trial, best):
    if trial["status"] != "completed":
        return f"{_ENDS[trial['status']]} {trial['steps_completed'] + 1}"
    cost = f"**${trial['cost']:.2f}**" if trial is best else f"${trial['cost']:.2f}"
    return f"{cost} {trial['kept']:.0%}{marks(trial)}"


def column(trials):
    """Each arm's cell. The cheapest that finishes with no mark is bold."""
    finished = [t for t in trials if t["status"] == "completed" and t["arm"] != YARDSTICK]
    best = min((t for t in finished if not marks(t)), key=lambda t: t["cost"], default=None)
    return {trial["arm"]: cell(trial, best) for trial in trials}


def played(source, arms, out, flags, provider=None):
    """A run that is already in `out` is finished, not begun again."""
    where = {"resume" if out.exists() else "out": out}
    settings = {"provider": provider or flags.provider, "context_limit": WINDOW, "jobs": flags.jobs}
    return outlast.run(source, arm=arms, **settings, **where)["trials"]


def modelled(arms):
    return {arm: f"`{arm.partition(':')[0]}`, {MODELLED}" for arm in arms}


def table(workloads, libraries, out, flags):
    """The rows on the table's provider, and then those that need another. Those are never bold."""
    arms = libraries | modelled(AT_THE_SERVER.get(flags.provider, ()))
    arms |= {name: f"`{name}`" for name in (*OURS, YARDSTICK)}
    sources = {name.strip("`"): source for name, source in workloads.items()}
    columns = [
        column(played(source, [*arms], out / name, flags)) for name, source in sources.items()
    ]
    rows = [[label, *(cells[arm] for cells in columns)] for arm, label in arms.items()]
    for provider in (name for name in AT_THE_SERVER if name != flags.provider):
        arms = modelled(AT_THE_SERVER[provider]) | {BESIDE_THEM: f"`{BESIDE_THEM}`"}
        runs = [
            played(source, [*arms], out / f"{name} on {provider}", flags, provider)
            for name, source in sources.items()
        ]
        columns = [{trial["arm"]: cell(trial, None) for trial in trials} for trials in runs]
        rows += [
            [f"On `{provider}`: {label}", *(cells[arm] for cells in columns)]
            for arm, label in arms.items()
        ]
    return markdown(["Strategy", *workloads], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--provider", default="anthropic")
    parser.add_argument("--jobs", default=os.cpu_count())
    parser.add_argument("--out", help="Keep the runs in this folder.")
    flags = parser.parse_args()
    stay_offline()
    # On a busy machine, headroom would give up on a text that it can compress.
    os.environ["HEADROOM_COMPRESSION_DEADLINE_MS"] = "3600000"
    workloads = {f"`{name}`": name for name in SCENARIOS}
    if cases := os.environ.get("OUTLAST_CORPUS"):
        workloads |= {name: Path(cases, file) for name, file in LOGS.items()}
    else:
        logging.warning("OUTLAST_CORPUS is not set, so the logs are left out.")
    libraries = {f"{STRATEGIES}:{name}": label for name, label in THEIRS.items()}
    with tempfile.TemporaryDirectory() as scratch:
        league = table(workloads, libraries, Path(flags.out or scratch), flags)
    versions = ", ".join(f"{name} {version(name)}" for name in (*PACKAGES, "headroom-ai"))
    print(league, f"Versions: {versions}.", sep="\n\n")


if __name__ == "__main__":
    main()
