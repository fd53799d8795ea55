"""The manual's results on the bundled scenarios."""

import os
import tempfile

import outlast
from benchmarks.tabulating import fenced, markdown, printed, run, whole_cost

AGENTS = ["claude-code", "codex", "opencode", "pi", "gemini-cli"]
RULES = {"generic": "block", "anthropic": "breakpoint", "deepseek": "unit"}
# ToolRecall's prompt tokens at these turns, and its growth a turn once reads are dropped.
PUBLISHED, PUBLISHED_GROWTH = {1: 7_609, 5: 40_022, 10: 80_543, 15: 121_056}, 558


def pick(entries, **wanted):
    [entry] = [entry for entry in entries if wanted.items() <= entry.items()]
    return entry


def review():
    with tempfile.TemporaryDirectory() as scratch:
        return fenced(printed("run", "review", folder=scratch))


def chart(root):
    with tempfile.TemporaryDirectory() as scratch:
        printed("run", "review", "--out=run", folder=scratch)
        drawing = printed("report", "run", "--chart=prompt", folder=scratch)
    (root / "docs/review.svg").write_text(drawing, encoding="utf-8")
    return "![What filled each arm's prompt, call by call, against the limit](docs/review.svg)"


def published():
    result = run("review", arm=["prefix", "drop-clean-reads"], per_turn=True)
    ours = [pick(result["turns"], arm="prefix", turn=turn)["prompt_tokens"] for turn in PUBLISHED]
    growth = pick(result["trials"], arm="drop-clean-reads")["growth_per_turn"]
    sizes = {"Published": [*PUBLISHED.values(), PUBLISHED_GROWTH], "Outlast": [*ours, growth]}
    turns = [f"Turn {turn}" for turn in PUBLISHED]
    rows = [[name, *(f"{size:,.0f}" for size in row)] for name, row in sizes.items()]
    return markdown(["Prompt tokens", *turns, "Growth a turn, reads dropped"], rows)


def debug_loop():
    compared = [each for each in run("debug-loop")["comparisons"] if each["arm"] != "prefix"]
    rows = [[f"`{c['arm']}`", f"{c['prompt_ratio']:.2f}×", f"{c['ratio']:.2f}×"] for c in compared]
    return markdown(["Against `prefix`", "Prompt tokens", "Cost"], rows)


def relearn():
    trials = run("relearn-codebase", "relearn-skill", arm="prefix")["trials"]
    rows = [
        [f"`{trial['scenario']}`", f"{trial['prompt_tokens']:,}", f"${whole_cost(trial):.3f}"]
        for trial in trials
    ]
    return markdown(["Scenario", "Prompt tokens", "Cost"], rows)


def fan_out():
    def row(trial):
        prompts = outlast.prompts(scratch, arm=trial["arm"])
        shared = prompts["shared_prefix_bytes"] / prompts["bytes"]
        return [f"`{trial['arm']}`", f"{shared:.1%}", f"{trial['cached_share']:.0%}"]

    with tempfile.TemporaryDirectory() as scratch:
        arms = ["prefix", "stable-paths", "volatile-last"]
        rows = [*map(row, outlast.run("fan-out", arm=arms, out=scratch)["trials"])]
    return markdown(["Arm", "Shared prefix", "Cached"], rows)


def yardstick():
    def cell(**where):
        best, ours = (pick(trials, arm=arm, **where) for arm in arms)
        return f"{best['cost'] / best['bound']:.2f}×, {ours['cost'] / best['cost']:.2f}×"

    names, arms = ["bugfix", "analysis", "debug-loop"], ["hindsight", "cache-aware"]
    trials = run(*names, arm=arms, provider=[*RULES])["trials"]
    rows = [[f"`{name}`", *(cell(scenario=name, provider=p) for p in RULES)] for name in names]
    return markdown(["Scenario", *(f"`{provider}`" for provider in RULES)], rows)


def cache_rules():
    def cell(**where):
        ratio = pick(result["comparisons"], **where)["ratio"]
        return f"{ratio:.2f}×, ${pick(result['trials'], **where)['cost']:.2f}"

    names, arms = ["review", "bugfix"], ["drop-clean-reads", "dedupe-reads"]
    result = run(*names, arm=["prefix", *arms], provider=[*RULES], price="2,0.2,10,2.5")
    rows = [
        [f"`{name}`", f"`{arm}`", *(cell(scenario=name, arm=arm, provider=p) for p in RULES)]
        for name in names
        for arm in arms
    ]
    return markdown(["Scenario", "Arm", *(f"`{rule}`" for rule in RULES.values())], rows, labels=2)


def agents(names=("agent-day", "marathon")):
    def row(trial):
        full = trial["exhausted_turn"]
        return [
            f"`{trial['scenario']}`",
            f"`{trial['arm']}`",
            f"${whole_cost(trial):.2f}",
            f"{trial['turns_completed']:,}" + (" (full)" if full else ""),
            f"{trial['breaks_per_100_calls']:.1f}",
            trial["lost"],
            trial["forgotten"],
            f"{trial['kept']:.0%}",
        ]

    result = run(*names, arm=["prefix", *AGENTS], provider="anthropic", jobs=os.cpu_count())
    heads = ["Scenario", "Arm", "Cost", "Turns", "Breaks per 100 calls", "Lost", "Forgot", "Kept"]
    return markdown(heads, map(row, result["trials"]), labels=2)
