"""The manual's results on the public logs that OUTLAST_CORPUS/corpus/index.json lists."""

import json
import os
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import outlast
from benchmarks.tabulating import fenced, markdown, printed, run, whole_cost
from support.arm_names import CLIENT_ARMS

YARDSTICK = "hindsight"
# These act on reminders and on variables in the system prompt, which no imported log has.
AS_PREFIX = ("reminder-inline", "reminder-in-own-message", "stable-paths", "volatile-last")
SHOWN_IN_MANUAL = "claude-code/agent-swarm_*"


def corpus():
    return Path(os.environ["OUTLAST_CORPUS"], "corpus")


def logs():
    index = json.loads((corpus() / "index.json").read_text(encoding="utf-8"))
    return sorted(corpus() / entry["file"] for entry in index)


def replays(**keywords):
    """The result of each log, played by itself."""
    with ProcessPoolExecutor() as pool:
        return dict(zip(logs(), pool.map(partial(run, jobs=1, **keywords), logs()), strict=True))


def printed_for_manual(command):
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "logs")).mkdir()
        for log in corpus().glob(SHOWN_IN_MANUAL):
            shutil.copy(log, folder)
        return printed(command, folder.name, folder=scratch)


def spend():
    total, splits, *_ = printed_for_manual("spend").split("\n\n")
    return fenced(f"{total}\n\n{splits}\n…")


def advise():
    return fenced(printed_for_manual("advise"))


def accuracy():
    def row(label, ideal_cache):
        priced = [
            (log, verdict["recorded"])
            for log, result in replays(arm="prefix", ideal_cache=ideal_cache).items()
            for verdict in result["verdicts"]
            if verdict["scenario"] and verdict["recorded"]
            if verdict["recorded"]["input_cost_error"] is not None
        ]
        errors = [abs(recorded["input_cost_error"]) for _, recorded in priced]
        others = [recorded for log, recorded in priced if log.parent.name != "gemini-cli"]
        missed = total(others, "misses_from_log") / total(others, "calls")
        shares = (*np.percentile(errors, [50, 90]), missed)
        return [label, len(priced), *(f"{share:.1%}" for share in shares)]

    rows = [row("Calibration: no flags", False), row("Forecast: `--ideal-cache`", True)]
    heads = ["Logs", "Median", "90th percentile", "Calls given the log's miss"]
    return markdown(["Error in input cost", *heads], rows)


def explained():
    found = outlast.explain(corpus())
    return (
        f"In {found['logs']} logs of {found['requests']:,} calls, `explain` puts a cause on "
        f"{found['explained_share']:.0%} of the ${found['lost_cost']:.0f} that lost caches cost."
    )


def arms():
    names = [name for name in CLIENT_ARMS if name not in AS_PREFIX]
    results = replays(arm=names).values()
    sessions = priced_sessions(results)
    best = [session[YARDSTICK] for session in sessions]
    floor = total(best, "cost") / total(best, "bound")
    # cache-aware's constants were fitted to every second log.
    tuned, unseen = (priced_sessions([*results][start::2]) for start in (0, 1))
    ranked = sorted(names, key=partial(multiple, sessions))
    figures = ["Cost", "To `hindsight`", "Median", "`missing`", "Breaks per 100 calls"]
    counts = ["Over 5% `missing`", "Costs over `prefix`", "Loses or forgets", "Exhausted"]
    heads = [f"{len(sessions)} logs", *figures, *counts]
    return (
        markdown(heads, [arm_row(sessions, name) for name in ranked])
        + f"\n\n`hindsight` costs {floor:.2f}× its bound. `cache-aware` costs "
        f"{multiple(tuned, 'cache-aware'):.2f}× `hindsight` on the half of the logs\nthat it was "
        f"tuned on, and {multiple(unseen, 'cache-aware'):.2f}× on the other half."
    )


def priced_sessions(results):
    """Each session's trials, by arm. A file may hold several sessions."""
    return [
        {trial["arm"]: trial for trial in result["trials"] if trial["scenario"] == best["scenario"]}
        for result in results
        for best in result["trials"]
        if best["arm"] == YARDSTICK and best["bound"]
    ]


def arm_row(sessions, arm):
    trials = [session[arm] for session in sessions]
    missed = sum((trial["missing"] or 0) * trial["steps_completed"] for trial in trials)
    return [
        f"`{arm}`",
        f"${sum(map(whole_cost, trials)):,.0f}",
        f"{multiple(sessions, arm):.2f}×",
        f"{median(multiple([session], arm) for session in sessions):.2f}×",
        f"{missed / total(trials, 'steps_completed'):.1%}",
        f"{100 * total(trials, 'breaks') / total(trials, 'calls'):.1f}",
        sum((trial["missing"] or 0) > 0.05 for trial in trials),
        sum(multiple([session], arm, of="prefix") > 1.01 for session in sessions),
        sum(bool(trial["lost"] or trial["forgotten"]) for trial in trials),
        sum(trial["status"] != "completed" for trial in trials),
    ]


def multiple(sessions, arm, of=YARDSTICK):
    ours, theirs = (sum(whole_cost(session[name]) for session in sessions) for name in (arm, of))
    return ours / theirs


def total(entries, key):
    return sum(entry[key] for entry in entries)
