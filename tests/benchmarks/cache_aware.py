"""`make cache-aware`: that arm against the best of the others, under each cache rule."""

import os
import tempfile
from pathlib import Path

from tabulate import tabulate

import outlast
from outlast import bundled

SCENARIOS = ("review", "bugfix", "analysis", "marathon")
PROVIDERS = {"generic": "block", "anthropic": "breakpoint", "deepseek": "unit"}
OURS = "cache-aware"
# These do nothing without a reminder or a variable in the system prompt.
IDLE = ("reminder-inline", "reminder-in-own-message", "stable-paths", "volatile-last")


def is_whole(trial):
    return not (trial["lost"] or trial["forgotten"])


def against(ours, rivals):
    if not rivals:
        return "none"
    best = min(rivals, key=lambda trial: trial["cost"])
    return f"{ours['cost'] / best['cost']:.2f}× `{best['arm']}` (kept {best['kept']:.0%})"


def row(scenario, provider):
    arms = [arm for arm in bundled.arms() if arm not in (*IDLE, "hindsight")]
    with tempfile.TemporaryDirectory() as folder:
        flags = {"arm": arms, "provider": provider, "jobs": os.cpu_count(), "out": Path(folder)}
        trials = {trial["arm"]: trial for trial in outlast.run(scenario, **flags)["trials"]}
    ours = trials.pop(OURS)
    assert ours["status"] == "completed" and is_whole(ours)
    finished = [trial for trial in trials.values() if trial["status"] == "completed"]
    rivals = against(ours, [*filter(is_whole, finished)]), against(ours, finished)
    return [scenario, PROVIDERS[provider], f"${ours['cost']:.3f}", f"{ours['kept']:.0%}", *rivals]


if __name__ == "__main__":
    rows = [row(scenario, provider) for scenario in SCENARIOS for provider in PROVIDERS]
    rivals = ["Against the cheapest that loses nothing", "Against the cheapest that finishes"]
    print(tabulate(rows, ["Scenario", "Rule", "Cost", "Kept", *rivals], "github"))
