"""Plays a model of an agent beside the real program, for a table and for `make test-agents`."""

from dataclasses import dataclass
from itertools import groupby

import outlast
from benchmarks.tabulating import markdown
from outlast.bench.ledger.folder import read_calls
from outlast.bench.plugins.built_in.agent_tool_results import AGENTS

SCENARIOS = ("long-refactor", "incidents")
# The real Gemini CLI cannot be told a window, so its model is given the one that it assumes.
WINDOWS = {"gemini-cli": 1_048_576}


@dataclass
class Figures:
    cost: float
    compactions: list[int]
    """The step at which each began. Summary calls in a row are one compaction."""
    breaks: int

    @classmethod
    def of(cls, folder):
        calls = [*read_calls(folder)]
        runs = groupby(calls, lambda call: call.purpose == "summary")
        return cls(
            cost=sum(call.cost for call in calls),
            compactions=[next(run).step for is_summary, run in runs if is_summary],
            breaks=sum(bool(call.break_section) for call in calls),
        )


def finished_trial(scenario, arm, folder, **keywords):
    """Return the trial of an arm that plays to the end. A run in the folder is read again."""
    if not folder.exists():
        outlast.run(scenario, arm=arm, provider="anthropic", out=folder, **keywords)
    [trial] = outlast.report(folder)["trials"]
    if trial["status"] != "completed":
        raise RuntimeError(f"{arm} did not finish {scenario}: {trial['message']}")
    return trial


def side_by_side(scenario, name, out):
    """Return the figures of the real agent, and of its model with an opening of the same size."""
    real, model = out / f"{scenario}-real-{name}", out / f"{scenario}-{name}"
    opening = finished_trial(scenario, f"real-{name}", real)["opening_tokens"]
    window = WINDOWS.get(name)
    finished_trial(scenario, name, model, set={"opening_tokens": opening}, context_limit=window)
    return Figures.of(real), Figures.of(model)


def table(out):
    def steps(figures):
        return ", ".join(map(str, figures.compactions)) or "none"

    heads = ["Scenario", "Model", "Compacts at steps: real", "model", "Breaks: real", "model"]
    heads += ["Cost: real", "model", "Error"]
    rows = []
    for scenario in SCENARIOS:
        for name in AGENTS:
            real, model = side_by_side(scenario, name, out)
            costs = [
                f"${real.cost:.2f}",
                f"${model.cost:.2f}",
                f"{model.cost / real.cost - 1:+.1%}",
            ]
            counts = [steps(real), steps(model), real.breaks, model.breaks]
            rows.append([f"`{scenario}`", f"`{name}`", *counts, *costs])
    return markdown(heads, rows, labels=4)
