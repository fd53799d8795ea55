"""Traces modelled on public bug reports, and real agents' traces. The labels are model-made."""

import json
import random
from pathlib import Path

import pytest

from outlast.diagnosis.explain.explain import explain
from support.traces import save

FOLDER = Path(__file__).parents[2] / "fixtures" / "breaks"
CASES = json.loads((FOLDER / "index.json").read_text())
CAUSES = {
    "timestamp-in-system": "clock",
    "path-digit-in-system": "path",
    "memory-in-system": "memory",
    "tools-reordered": "tools-reordered",
    "tool-added": "tools-added",
    "tool-schema-key-order": "key-order",
    "compaction-request-new-prefix": "tools-removed",
    "tool-arguments-reserialised": "arguments-reserialised",
    "reminder-removed": "reminder-removed",
    "tool-result-pruned": "result-pruned",
    "file-read-superseded": "result-superseded",
    "reasoning-stripped": "reasoning-stripped",
    "sliding-window": "sliding-window",
    "compaction-summary": "compaction",
    "tool-call-ids-rewritten": "call-ids-rewritten",
    "model-switch": "model-changed",
    "reasoning-effort-changes": "effort-changed",
}


def places(breaks):
    return [(found["request"], found["section"], found["message"]) for found in breaks]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_each_case_gives_exactly_its_breaks(cli, case):
    breaks = cli("explain", FOLDER / case["file"], "--format", "json").json["breaks"]
    assert places(breaks) == places(case["breaks"])
    cause = CAUSES.get(case["file"].removesuffix(".jsonl"))
    assert [found["cause"] for found in breaks] == [cause] * len(breaks)


@pytest.mark.parametrize("one_system_prompt", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_cases_shuffled_together_keep_their_breaks(seed, one_system_prompt):
    waiting = []
    for case in CASES:
        records = list(map(json.loads, (FOLDER / case["file"]).read_text().splitlines()))
        listed = {found["request"]: found for found in case["breaks"]}
        if one_system_prompt and all(found["section"] != "system" for found in case["breaks"]):
            for first in (record.get("request", record)["messages"][0] for record in records):
                if first["role"] == "system" and len(str(first["content"])) > 500:
                    first["content"] = "You are one of many agents with this prompt."
        waiting.append([(record, listed.get(at)) for at, record in enumerate(records)])
    chance, trace, expected = random.Random(seed), [], []
    while waiting := list(filter(None, waiting)):
        record, found = chance.choice(waiting).pop(0)
        expected += [{**found, "request": len(trace)}] if found else []
        trace.append(record)
    found = explain(save(trace)).as_json()
    assert places(found["breaks"]) == places(expected)
    assert found["conversations"] == len(CASES) + 2  # a title, and a second sub-agent


def test_real_agents(corpus):
    for case in json.loads((corpus / "agents" / "index.json").read_text()):
        found = explain(corpus / "agents" / case["file"]).as_json()
        assert places(found["breaks"]) == places(case["breaks"])
        assert (found["requests"], found["conversations"]) == (
            case["requests"],
            case["conversations"],
        )
        cause = "result-superseded" if "omp" in case["file"] else "reminder-removed"
        assert {entry["cause"] for entry in found["breaks"]} <= {cause}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("billing-line-ignored", []),
        ("converse-cachepoint", []),
        ("tool-choice", [(3, "tool-choice-changed")]),
        ("lookback", [(3, "lookback-exceeded")]),
        ("history-unmarked", [(request, "history-unmarked") for request in (1, 2, 3, 4)]),
        ("below-minimum", [(request, "below-minimum") for request in (1, 2)]),
    ],
)
def test_reports_of_claudes_cache(name, expected):
    found = explain(FOLDER.with_name("markers") / f"{name}.jsonl.gz")
    assert [(finding.request, finding.cause) for finding in found.findings] == expected


def test_real_agents_recordings(corpus):
    for case in json.loads((corpus / "captures" / "index.json").read_text()):
        if not case["recording"]:
            continue
        found = explain(corpus / "captures" / case["recording"])
        assert [{"request": f.request, "cause": f.cause} for f in found.findings] == case[
            "true_breaks"
        ]
        assert found.spent.cached_tokens == case["sum_cached_tokens"]
