"""Real logs, held to the accuracy that docs/import.md states."""

import json
import re

import pytest

from outlast.importer.importing import import_as_yaml
from support import replays

# The Pi log's index counts three echoes of a response, with its usage, as calls of their own.
ECHOES = {"pi": 3}
WARNINGS = {"pi": "the model switches", "atif": "stops growing at call 22"}


@pytest.mark.parametrize("number", range(6))
def test_prefix_replays_what_was_recorded(corpus, number, capsys):
    entry = json.loads((corpus / "logs/index.json").read_text())[number]
    path, name = corpus / "logs" / entry["file"], entry["format"]
    flags = replays.flags_for(path)
    calls = replays.steps(path, *flags)
    printed = capsys.readouterr().err
    assert len(calls) == entry["model_calls"] - ECHOES.get(name, 0)
    if name not in ECHOES:
        assert sum(call["recorded_prompt_tokens"] for call in calls) == entry["sum_prompt_tokens"]
    if name in WARNINGS:
        assert WARNINGS[name] in printed
        return
    median, tail = replays.prompt_errors(calls)
    assert median <= 0.01 and tail <= 0.03 and "warning" not in printed
    assert abs(replays.held_out_error(path)) <= 0.04
    if "deepseek" in path.name:
        recorded = replays.uncached(calls, "recorded_"), replays.cost(calls, flags, "recorded_")
        assert replays.uncached(calls) == pytest.approx(recorded[0], rel=0.2)
        assert replays.cost(calls, flags) == pytest.approx(recorded[1], rel=0.08)


def test_redaction_keeps_the_cost(corpus):
    (path,) = corpus.glob("logs/mini-swe-agent/*v4-flash*")
    errors = replays.redaction_errors(path, ["drop-clean-reads:after=3", "mask-observations"])
    assert max(map(abs, errors.values())) <= 0.02


def test_redaction_leaves_only_keys_numbers_and_stand_ins(corpus):
    for path in corpus.glob("logs/*/*"):
        body = import_as_yaml(path, redact=True).partition("imported_from")[2].partition("\n")[2]
        values = set(re.findall(r"[^\W\d]+", re.sub(r"\w+:", "", body)))
        assert values <= {"tool", "file", "part", "s", "true", "false", "turn"}


@pytest.mark.parametrize("number", range(5))
def test_every_request_of_a_real_trace_is_a_call(corpus, number):
    entry = json.loads((corpus / "agents/index.json").read_text())[number]
    calls = replays.steps(corpus / "agents" / entry["file"])
    assert len(calls) == entry["requests"]
    assert len({call["conversation"] for call in calls}) == entry["conversations"]
