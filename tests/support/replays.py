"""Replay logs, and set what was predicted beside what was recorded."""

import json
import re
import tempfile
from pathlib import Path

import numpy as np

from outlast.cli import main
from outlast.logs.importer.importing import import_as_yaml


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


def fitted_steps(log):
    """At the sizes of the fit alone, before each prompt is scaled to the recorded one."""
    unscaled = re.sub(r"scale: [\d.]+", "scale: 1", scenario := import_as_yaml(log))
    head = scenario[: scenario.index("\nturns:")]
    text = head + unscaled[unscaled.index("\nturns:") :]
    return ledger_of_text(text, "--context-limit", "2M", play=steps)


def prompt_errors(calls):
    """The median and the 95th percentile."""
    errors = [call["prompt_tokens"] / call["recorded_prompt_tokens"] - 1 for call in calls]
    return tuple(np.percentile(np.abs(errors), [50, 95]))


def redaction_errors(path, arms):
    """For each arm, the cost of the redacted scenario over that of the full one, less 1."""
    flags = ["--price", "3,0.3,15", *(word for arm in arms for word in ("--arm", arm))]
    full, redacted = (ledger_of_text(import_as_yaml(path, redact=r), *flags) for r in (False, True))

    def total(calls, arm):
        return sum(call["cost"] or 0 for call in calls if call["arm"] == arm)

    return {arm: total(redacted, arm) / total(full, arm) - 1 for arm in arms}
