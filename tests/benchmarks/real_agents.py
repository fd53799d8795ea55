"""`make real-agents`: the tables of the real coding agents, as Markdown."""

import argparse
import json
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

import outlast
from benchmarks import agent_models
from benchmarks.tabulating import markdown, whole_cost
from outlast import bundled
from outlast.bench.ledger.folder import read_calls
from outlast.io.read.yaml_files import as_json, read_yaml
from real_programs.isolated import AGENTS, is_isolated

SCENARIOS = ("agent-day", "long-refactor")
OLDER_OPENCODE = AGENTS / "opencode-1.18/node_modules/opencode-linux-x64/bin/opencode"
FILES = {name: {"tokens": 1500} for name in ("api.py", "models.py", "views.py")}
PLANNING = {
    "name": "planning",
    "files": FILES,
    "turns": [
        {
            "repeat": 12,
            "pick": {"file": [*FILES]},
            "user": "Plan the next part ({{turn}}).",
            "steps": [{"read": "{{file}}"}],
            "reply": {"tokens": 300},
        }
    ],
}
FIXING = {
    "name": "fixing",
    "files": FILES,
    "turns": [
        {
            "repeat": 12,
            "user": "Fix the next test ({{turn}}).",
            "steps": [
                {"read": "api.py"},
                {"edit": "api.py", "change": {"tokens": 100}},
                {"run": "pytest -q", "output": {"tokens": 500}},
            ],
            "reply": {"tokens": 100},
        }
    ],
}


def played(scenario, arm, folder):
    """Return the trial, and the count of each cause of its breaks. A kept run is read again."""
    if not folder.exists():
        print(f"Playing {folder.name}…", file=sys.stderr)
        outlast.run(scenario, arm=arm, provider="anthropic", out=folder)
    [trial] = outlast.report(folder)["trials"]
    if trial["status"] == "error":
        sys.exit(trial["message"])
    compactions = set(breaks_after_summaries(folder))
    return trial, Counter(
        "compaction" if found["call"] in compactions else found["cause"]
        for found in outlast.explain(folder)["breaks"]
    )


def breaks_after_summaries(folder):
    """Yield the first break after each summary. `explain` cannot always tell filler for one."""
    is_summary_unused = False
    for call in read_calls(folder):
        if call.purpose in ("summary", "compact"):
            is_summary_unused = True
        elif call.break_section and is_summary_unused:
            is_summary_unused = False
            yield call.call


def cache_cells(trial, causes):
    named = ", ".join(f"{count} `{cause}`" for cause, count in causes.most_common())
    breaks = f"{trial['breaks_per_100_calls']:.1f}" + (f" ({named})" if named else "")
    return [f"${whole_cost(trial):.2f}", f"{1 - trial['cached_share']:.1%}", breaks]


def compared(out):
    heads = ["Version", "Opening", "Cost", "Uncached", "Breaks per 100 calls", "Summary calls"]
    heads += ["Re-reads", "Lost", "Forgot", "Kept"]
    tables = []
    for scenario in SCENARIOS:
        rows = []
        for arm in bundled.agents():
            trial, causes = played(scenario, arm, out / f"{scenario}-{arm}")
            full = f" (full at turn {trial['exhausted_turn']})" if trial["exhausted_turn"] else ""
            agent = [f"`{arm}`{full}", trial["agent_version"], f"{trial['opening_tokens']:,}"]
            counts = [trial[key] for key in ("summaries", "rereads", "lost", "forgotten")]
            rows.append([*agent, *cache_cells(trial, causes), *counts, f"{trial['kept']:.0%}"])
        tables.append(markdown([f"`{scenario}`", *heads], rows, labels=2))
    return "\n\n".join(tables)


def planning_opencode(path, program, environment):
    """Save a copy of `real-opencode` that starts this program in its plan mode."""
    file = as_json(read_yaml(bundled.agents()["real-opencode"]).data)
    file["command"][0] = file["version"][0] = str(program)
    file["files"][".config/opencode/opencode.json"]["default_agent"] = "plan"
    file["env"] |= environment
    path.write_text(json.dumps(file), encoding="utf-8")
    return str(path)


def culprits(out):
    remedy = {"OPENCODE_EXPERIMENTAL_PLAN_MODE": "1"}
    older = planning_opencode(out / "older.yaml", OLDER_OPENCODE, {})
    mended = planning_opencode(out / "mended.yaml", OLDER_OPENCODE, remedy)
    newer = planning_opencode(out / "newer.yaml", "opencode", {})
    cases = [
        ("OpenCode", "plan mode", PLANNING, older),
        ("OpenCode", "plan mode, `OPENCODE_EXPERIMENTAL_PLAN_MODE=1`", PLANNING, mended),
        ("OpenCode", "plan mode", PLANNING, newer),
        ("omp", "defaults", FIXING, "real-omp"),
        ("omp", "`supersedeReads=false`", FIXING, "real-omp:supersedeReads=false"),
    ]
    rows = []
    for number, (agent, settings, scenario, arm) in enumerate(cases, 1):
        trial, causes = played(scenario, arm, out / f"culprit-{number}")
        rows.append([f"{agent} {trial['agent_version']}", settings, *cache_cells(trial, causes)])
    return markdown(["Agent", "Settings", "Cost", "Uncached", "Breaks per 100 calls"], rows, 2)


def main():
    tables = {"compared": compared, "culprits": culprits, "models": agent_models.table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--out", help="Keep the runs in this folder, and use any that it has.")
    flags = parser.parse_args()
    if not is_isolated():
        sys.exit("Run this with `make real-agents`, which cuts off the network.")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(flags.out or scratch)
        out.mkdir(parents=True, exist_ok=True)
        print(tables[flags.table](out))


if __name__ == "__main__":
    main()
