"""`make hindsight`: how near the yardstick is to the best, and how near each arm is to it.

The part `corpus` reads the logs under OUTLAST_CORPUS/corpus.
"""

import argparse
import contextlib
import gzip
import itertools
import json
import logging
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from tabulate import tabulate

from outlast import bundled
from outlast.importer.workloads import load_workloads
from outlast.ledger.records import APART
from outlast.runner.caller import RunResources
from outlast.runner.foreseeing import foresight_for
from outlast.runner.plan import make_plan
from outlast.runner.settings import Settings
from outlast.runner.trial import play

sys.path.insert(0, str(Path(__file__).absolute().parents[1]))
from support.brute_force import solve, tiny_case

YARDSTICK = "hindsight"
# These do nothing without a reminder or a variable in the system prompt.
IDLE = ("reminder-inline", "reminder-in-own-message", "stable-paths", "volatile-last")
TINY_CASES = 40


class Outcome(NamedTuple):
    costs: list[tuple[int, float | None]]
    """Of each call, with its step."""
    steps: int
    missing: int
    loses: bool
    finished: bool
    bound: float | None

    def cost(self, within=None):
        """Over the steps that another arm completed."""
        last = within.costs[-1][0] if within and within.costs else 0
        return sum(cost for step, cost in self.costs if not within or step <= last)


def trials(source, arms, **settings):
    given = Settings(scenarios=(source,), arms=tuple(arms), **settings)
    return make_plan(given, load_workloads([source])).trials


def outcomes(source, arms, provider):
    planned = trials(source, arms, providers=(provider,) if provider else ())
    return {trial.arm.name: outcome(trial) for trial in planned}


def outcome(trial):
    entries = []
    end = play(trial, RunResources(entries.append, traces=False))
    calls = [e.record for e in entries if e.record.sent and e.record.purpose not in APART]
    steps = [call for call in calls if call.purpose == "step"]
    return Outcome(
        [(call.step, call.cost) for call in calls],
        len(steps),
        sum(bool(step.missing) for step in steps),
        any(step.lost or step.forgotten for step in steps),
        end.status == "completed",
        end.bound,
    )


def optimum(options):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        solved = [s for seed in range(TINY_CASES) for s in solve(tiny_case(seed, 2)).values()]
    rows = []
    for name in ("bound", YARDSTICK):
        ratios = [getattr(each, name) / each.optimum for each in solved]
        rows.append([f"`{name}`", *(f"{of(ratios):.4f}×" for of in (min, mean, max))])
    return rows, [f"Against the optimum, {len(solved)} times", "Least", "Mean", "Most"]


def scenarios(options):
    def cell(scenario, provider):
        best, ours = outcomes(scenario, [YARDSTICK, "cache-aware"], provider).values()
        return f"{best.cost() / best.bound:.2f}× / {ours.cost() / best.cost():.2f}×"

    providers = ("generic", "anthropic", "deepseek")
    names = ("bugfix", "analysis", "debug-loop")
    rows = [[f"`{name}`", *(cell(name, provider) for provider in providers)] for name in names]
    return rows, ["`hindsight` to `bound` / `cache-aware` to `hindsight`", *providers]


def scaling(options):
    def planning(trial):
        foresight = foresight_for(trial)
        foresight.player("main"), foresight.bound()

    def playing(trial):
        assert outcome(trial).finished

    def seconds(work, turns):
        # A seed of its own, so that no text has been tokenised before.
        [trial] = trials("marathon", [YARDSTICK], turns=turns, seed=next(seeds))
        start = time.process_time()
        work(trial)
        return time.process_time() - start

    seeds = itertools.count()
    seconds(playing, 2)  # loads the tokenizer
    works = {"Finding the schedule and the bound": planning, "The whole trial": playing}
    rows = [[name, f"{seconds(w, 500) / seconds(w, 50):.1f}×"] for name, w in works.items()]
    return rows, ["On `marathon`", "CPU time for ten times the calls"]


def corpus(options):
    folder = Path(os.environ["OUTLAST_CORPUS"], "corpus")
    files = sorted(entry["file"] for entry in json.loads((folder / "index.json").read_text()))
    files = {"all": files, "tuned": files[::2], "unseen": files[1::2]}[options.half]
    arms = options.arm or [arm for arm in bundled.arms() if arm not in IDLE]
    arms = [*dict.fromkeys([YARDSTICK, "prefix", *arms])]
    with ProcessPoolExecutor() as pool:
        replay = partial(replayed, arms=arms, provider=options.provider)
        logs = [*pool.map(replay, (folder / file for file in files))]
    return corpus_table([log for log in logs if log[YARDSTICK].bound], arms)


def replayed(packed, arms, provider):
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, packed.stem)
        log.write_bytes(gzip.decompress(packed.read_bytes()))
        return outcomes(str(log), arms, provider)


def corpus_table(logs, arms):
    def row(arm):
        ours = [log[arm] for log in logs]
        pairs = [(log[arm].cost(), log[YARDSTICK].cost(log[arm])) for log in logs]
        both = [(log[arm].cost(log["prefix"]), log["prefix"].cost(log[arm])) for log in logs]
        cost, best = map(sum, zip(*pairs, strict=True))
        return [
            f"`{arm}`",
            f"${cost:.2f}",
            f"{cost / best:.2f}×",
            f"{median(cost / best for cost, best in pairs if best):.2f}×",
            f"{sum(each.missing for each in ours) / sum(each.steps for each in ours):.1%}",
            sum(each.missing > 0.05 * each.steps for each in ours),
            sum(cost > 1.01 * prefix for cost, prefix in both),
            sum(each.loses for each in ours),
            sum(not each.finished for each in ours),
        ]

    bound, best = (sum(of(log[YARDSTICK]) for log in logs) for of in (_bound, Outcome.cost))
    rows = sorted(map(row, arms), key=lambda cells: float(cells[2][:-1]))
    figures = ["Cost", "To `hindsight`", "Median", "`missing`"]
    counts = ["Logs over 5%", "Dearer than `prefix`", "Loses or forgets", "Exhausted"]
    floor = ["`bound`", f"${bound:.2f}", f"{bound / best:.2f}×"]
    return [floor, *rows], [f"{len(logs)} logs", *figures, *counts]


def _bound(outcome):
    return outcome.bound


PARTS = {part.__name__: part for part in (optimum, scenarios, scaling, corpus)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--arm", action="append", help="for the corpus; default: the built-in")
    parser.add_argument("--provider", help="for the corpus")
    parser.add_argument("--half", choices=("all", "tuned", "unseen"), default="all")
    options = parser.parse_args()
    for name in options.parts or PARTS:
        if name == "corpus" and not os.environ.get("OUTLAST_CORPUS"):
            print("OUTLAST_CORPUS is not set, so real logs are left out.", file=sys.stderr)
        else:
            print(tabulate(*PARTS[name](options), "github"), end="\n\n", flush=True)
