"""Replay real logs, and set what was predicted beside what was recorded.

As a script, it prints the table of docs/import.md for a corpus: a folder with logs/index.json.
"""

import json
import shlex
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from tabulate import tabulate

from outlast import bundled
from outlast.cli import main
from outlast.importer.convert import scenario_data
from outlast.importer.fit import fit
from outlast.importer.import_notes import provider_flags
from outlast.importer.importing import import_as_yaml, read_log
from outlast.importer.wording import AsWritten
from outlast.importer.writer import to_yaml
from outlast.providers.load import load_provider


def ledger(source, *flags):
    """Every call of a run, as the ledger has it."""
    with tempfile.TemporaryDirectory() as folder:
        saving = ["--out", f"{folder}/run", "--output", f"{folder}/table"]
        assert main(["run", str(source), *flags, *saving]) == 0
        lines = Path(folder, "run/usage.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def steps(source, *flags):
    calls = ledger(source, "--arm", "prefix", *flags)
    return [call for call in calls if call["purpose"] != "compact"]


def ledger_of_text(scenario, *flags, play=ledger):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "scenario.yaml").write_text(scenario, encoding="utf-8")
        return play(Path(folder, "scenario.yaml"), *flags)


def flags_for(path):
    return shlex.split(provider_flags(read_log(path)))


def prompt_errors(calls):
    """The median and the 95th percentile."""
    errors = [call["prompt_tokens"] / call["recorded_prompt_tokens"] - 1 for call in calls]
    return tuple(np.percentile(np.abs(errors), [50, 95]))


def held_out_error(path):
    """Of the second half's prompt tokens, when the fit sees only the first half's."""
    log = read_log(path)
    half = len(log.main.replies) // 2
    later = log.main.replies[half:]
    recorded = sum(reply.usage.prompt_tokens for reply in later)
    for reply in later:
        reply.usage = replace(reply.usage, prompt_tokens=None)
    scenario = to_yaml(scenario_data(log, fit(log), AsWritten()))
    calls = ledger_of_text(scenario, "--context-limit", "1M", play=steps)
    return sum(call["prompt_tokens"] for call in calls[half:]) / recorded - 1


def uncached(calls, side=""):
    """After the first call, which may have found an earlier session's cache."""
    return sum(c[f"{side}prompt_tokens"] - c[f"{side}cached_tokens"] for c in calls[1:])


def cost(calls, flags, side=""):
    named = dict(zip(flags[::2], flags[1::2], strict=True))
    prices = load_provider(named["--provider"], model=named.get("--model")).prices
    kinds = ("prompt", "cached", "cache_write", "output")
    return sum(prices.cost(*(c.get(f"{side}{kind}_tokens") or 0 for kind in kinds)) for c in calls)


def redaction_errors(path, arms, *more):
    """For each arm, the cost of the redacted scenario over that of the full one, less 1."""
    flags = [*flags_for(path), *more, *(word for arm in arms for word in ("--arm", arm))]
    full, redacted = (ledger_of_text(import_as_yaml(path, redact=r), *flags) for r in (False, True))

    def total(calls, arm):
        return sum(call["cost"] or 0 for call in calls if call["arm"] == arm)

    return {arm: total(redacted, arm) / total(full, arm) - 1 for arm in arms}


def _row(path):
    flags = flags_for(path)
    calls = steps(path, *flags)
    median, tail = prompt_errors(calls)
    cache = money = "?"
    if calls[0].get("recorded_cached_tokens") is not None:
        cache = f"{uncached(calls):,} / {uncached(calls, 'recorded_'):,}"
        money = f"${cost(calls, flags):.4f} / ${cost(calls, flags, 'recorded_'):.4f}"
    arms = [*bundled.arms(), "drop-clean-reads:after=3"]
    arm, worst = max(redaction_errors(path, arms).items(), key=lambda entry: abs(entry[1]))
    errors = [f"{median:.1%}", f"{tail:.1%}", f"{held_out_error(path):+.1%}"]
    return [path.name, len(calls), *errors, cache, money, f"{worst:+.1%} ({arm})"]


if __name__ == "__main__":
    folder = Path(sys.argv[1]) / "logs"
    paths = [folder / entry["file"] for entry in json.loads((folder / "index.json").read_text())]
    heads = ["Log", "Calls", "Median", "95th", "Held out", "Uncached", "Cost", "Redacted"]
    print(tabulate(map(_row, paths), heads, "github", disable_numparse=True))
