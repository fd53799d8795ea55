"""Ledgers built by hand, whose figures can be checked by arithmetic."""

from pathlib import Path

from pydantic_core import to_json

from outlast.bench.ledger.folder import MANIFEST, TRIALS, USAGE, Run, StoredTrial
from outlast.bench.ledger.records import CallRecord, Manifest, ScenarioInfo, TrialEnd, TrialStart
from outlast.llm.providers.profile import Provider

# Dollars per token: 1 fresh, 0.1 cached and 2 written by the model, all in thousandths.
PRICES = {"input": 1000, "cached": 100, "output": 2000}


def call(cost=1.0, **fields):
    """A step that ends its turn. `trial` numbers it."""
    usage = {"prompt_tokens": 1000, "cached_tokens": 0, "output_tokens": 10, "kept": 1.0}
    return {"cost": cost, "work_cost": cost, "ends_turn": True, **usage, **fields}


def extra(purpose, cost=1.0, **fields):
    """A call that is charged to the step that follows it."""
    return call(cost, purpose=purpose, ends_turn=False, kept=None, **fields)


def refused(**fields):
    return {"status": "exhausted", "sent": False, "local_tokens": 99_000, **fields}


def trial(arm, calls, status="completed", *, limit=100_000, end=None, **place):
    """`calls` are made by the functions above; a bare number is a step of that cost."""
    key = {"scenario": "work", "arm": arm, "provider": "acme", "repeat": 1, **place}
    calls = [each if isinstance(each, dict) else call(each) for each in calls]
    if status == "exhausted" and not any(each.get("status") == "exhausted" for each in calls):
        calls.append(refused())
    records, turn, step = [], 1, 1
    for number, fields in enumerate(calls, 1):
        numbered = {"conversation": "main", "turn": turn, "step": step, "call": number}
        record = CallRecord(**key, **{**numbered, "purpose": "step", "status": "ok", **fields})
        records.append(record)
        turn, step = turn + record.ends_turn, step + (record.purpose == "step")
    ended = TrialEnd(**key, status=status, **(end or {})) if status else None
    return StoredTrial(TrialStart(**key, salt="salt", context_limit=limit), records, ended)


def run(*trials, prices=PRICES, imported=False, digest="digest", **manifest):
    turns = {}
    for each in trials:
        longest = max((record.turn for record in each.calls), default=1)
        turns[each.start.scenario] = max(longest, turns.get(each.start.scenario, 0))
    scenarios = {
        name: ScenarioInfo(source=name, digest=digest, turns=count, imported=imported)
        for name, count in turns.items()
    }
    providers = {t.start.provider: Provider(name=t.start.provider, prices=prices) for t in trials}
    described = {"created": "2026-01-01T00:00:00Z", "scenarios": scenarios, "providers": providers}
    return Run(
        Manifest(**{**described, **manifest}, trials=[t.start for t in trials]), list(trials)
    )


def saved(played, folder):
    folder = Path(folder)
    folder.mkdir(parents=True)
    (folder / MANIFEST).write_text(played.manifest.model_dump_json())
    calls = [record for each in played.trials for record in each.calls]
    ends = [each.end for each in played.trials if each.end]
    for name, records in ((USAGE, calls), (TRIALS, ends)):
        (folder / name).write_bytes(b"".join(to_json(record) + b"\n" for record in records))
    return folder
