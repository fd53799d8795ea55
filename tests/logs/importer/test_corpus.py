"""Real logs, held to the accuracy that docs/results.md states."""

import json
import re

import pytest

from outlast.logs.importer.importing import import_as_yaml
from support import replays

# The Pi log's index counts three echoes of a response, with its usage, as calls of their own.
ECHOES = {"pi": 3}
STOPS_GROWING = ("pi", "atif")


@pytest.mark.parametrize("number", range(6))
def test_the_fit_explains_what_was_recorded(corpus, number, logged):
    entry = json.loads((corpus / "logs/index.json").read_text())[number]
    path, name = corpus / "logs" / entry["file"], entry["format"]
    calls = replays.fitted_steps(path)
    assert len(calls) == entry["model_calls"] - ECHOES.get(name, 0)
    if name not in ECHOES:
        assert sum(call["recorded_prompt_tokens"] for call in calls) == entry["sum_prompt_tokens"]
    assert ("stops growing" in logged()) == (name in STOPS_GROWING)
    median, tail = replays.prompt_errors(calls)
    assert name in STOPS_GROWING or (median <= 0.01 and tail <= 0.03)


@pytest.mark.parametrize("name", ["29ccd257", "cli_d70360ee08990", "session-bridge_13dddd4165991"])
def test_with_no_flags_a_replay_is_near_the_labelled_bill(corpus, name):
    [entry] = [
        e for e in json.loads((corpus / "corpus/index.json").read_text()) if name in e["file"]
    ]
    calls = replays.steps(corpus / "corpus" / entry["file"])
    assert sum(c["input_cost"] for c in calls) == pytest.approx(entry["input_cost"], rel=0.05)


@pytest.mark.slow
def test_redaction_keeps_the_cost(corpus):
    (path,) = corpus.glob("logs/mini-swe-agent/*v4-flash*")
    errors = replays.redaction_errors(path, ["drop-clean-reads:after=3", "mask-observations"])
    assert max(map(abs, errors.values())) <= 0.02


def test_redaction_leaves_only_keys_numbers_and_stand_ins(corpus):
    for path in corpus.glob("logs/*/*"):
        body = import_as_yaml(path, redact=True).partition("\ntokens:")[2]
        values = set(re.findall(r"[^\W\d]+", re.sub(r"\w+:", "", body)))
        parts = {"arguments", "reply", "reasoning"}
        assert values <= {
            "tool",
            "file",
            "part",
            "s",
            "true",
            "false",
            "turn",
            "model",
            "h",
            *parts,
        }


@pytest.mark.parametrize("number", range(5))
def test_every_request_of_a_real_trace_is_a_call(corpus, number):
    entry = json.loads((corpus / "agents/index.json").read_text())[number]
    calls = replays.steps(corpus / "agents" / entry["file"])
    assert len(calls) == entry["requests"]
    assert len({call["conversation"] for call in calls}) == entry["conversations"]
