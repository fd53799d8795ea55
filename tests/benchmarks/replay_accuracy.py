"""Prints the figures of docs/import.md: how near a replay comes to each log's own bill."""

import logging
import os
import sys
from pathlib import Path

import numpy as np
from tabulate import tabulate

from outlast.analysis.run_analysis import analyse
from outlast.importer.workloads import load_workloads
from outlast.runner.plan import make_plan
from outlast.runner.run import execute
from outlast.runner.settings import Settings


def row(workloads, ideal):
    settings = Settings(arms=("prefix",), ideal_cache=ideal, jobs=os.cpu_count())
    analysis = analyse(execute(make_plan(settings, workloads)))
    priced = [
        each
        for each in analysis.comparisons
        if each.recorded and each.recorded.input_cost_error is not None
    ]
    errors = [abs(each.recorded.input_cost_error) for each in priced]
    others = [each.recorded for each in priced if not is_gemini(analysis, each)]
    missed = sum(each.misses_from_log for each in others) / sum(each.calls for each in others)
    figures = (*np.percentile(errors, [50, 90]), missed)
    return ["--ideal-cache" if ideal else "none", len(priced), *(f"{x:.1%}" for x in figures)]


def is_gemini(analysis, compared):
    return analysis.models(compared.scenario, compared.provider)[0].name == "gemini"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    found = load_workloads([str(Path(sys.argv[1]))])
    heads = ["Flags", "Logs", "Median", "90th percentile", "Calls that take a miss, but Gemini's"]
    print(tabulate([row(found, ideal) for ideal in (False, True)], heads, "github"))
