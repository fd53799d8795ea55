import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.diagnosis.compare.compare import compare
from outlast.errors import InputError
from support.traces import SYSTEM, chat, said, save, system, used, user

SPINE = {"system_prompt_hash": "s", "tool_manifest_hash": "t", "prefix_hash": "p"}
FLAGS = ("compare", "--cold-run", "cold.json", "--warm-run", "warm.json")


def summaries(cold, warm):
    for name, data in (("cold.json", cold), ("warm.json", warm)):
        Path(name).write_text(json.dumps(data, indent=2))
    return "cold.json", "warm.json"


def test_the_published_keys(cli):
    summaries(
        {"label": "one", "latency_ms": 4200, "prompt_tokens": 2000, "cached_tokens": 0, **SPINE},
        {
            "latency_ms": "1,500",
            "prompt_tokens": "2k",
            "cached_tokens": 1500.0,
            "notes": ["Hi"],
            **SPINE,
        },
    )
    found = cli(*FLAGS, "--format", "json").json
    assert "Hi" in found.pop("notes")
    assert found == {
        "cold_label": "one",
        "warm_label": "warm",
        "cold_latency_ms": 4200,
        "warm_latency_ms": 1500,
        "latency_delta_ms": -2700,
        "cold_cache_share": 0,
        "warm_cache_share": 0.75,
        "likely_cache_breaks": [],
        "spine_stable": True,
        "advice": [],
        "difference": None,
    }
    assert cli(*FLAGS, "--output", "report.md").out == ""
    assert "75.0%" in Path("report.md").read_text()


@pytest.mark.parametrize(
    ("changes", "breaks", "stable"),
    [
        ({"system_prompt_hash": "x"}, ["system prompt changed"], False),
        ({"tool_manifest_hash": "x"}, ["tool manifest changed"], False),
        ({"prefix_hash": "x", "system_prompt_hash": None}, ["prompt prefix changed"], False),
        ({"history_hash": "x"}, ["conversation history changed"], True),
        ({"prompt_cache_key": "x"}, ["prompt cache key changed"], True),
        ({"prefix_hash": ""}, [], None),
    ],
)
def test_what_a_changed_hash_means(changes, breaks, stable):
    cold = {**SPINE, "history_hash": "h", "prompt_cache_key": "k"}
    found = compare(*summaries(cold, cold | changes))
    assert (found.likely_cache_breaks, found.spine_stable) == (breaks, stable)
    assert len(found.advice) == 1


def test_with_nothing_to_go_on_it_claims_nothing(cli):
    found = compare(*summaries({"label": "a"}, {"prompt_tokens": 5, "cached_tokens": 900}))
    assert (found.spine_stable, found.warm_cache_share, found.latency_delta_ms) == (None,) * 3
    assert "%" not in cli(*FLAGS).out


def test_traces_show_the_real_difference():
    def trace(name, minute, cached):
        opening = [system(f"{SYSTEM}Now: 10:{minute}"), user("Why?")]
        title = chat(system("Write a title."), user(f"Of {name}"), tools=[])
        calls = [
            used(chat(*opening), 100, cached),
            used(chat(*opening, said("So."), user("Ah.")), 300, 100),
        ]
        return save([title, *calls], name)

    found = compare(trace("cold", 15, 0), trace("warm", 47, 60))
    assert (found.cold_cache_share, found.warm_cache_share, found.spine_stable) == (
        0.25,
        0.4,
        False,
    )
    real = found.as_json()["difference"]
    assert (real["call"], real["section"], real["cause"]) == (1, "system", "clock")
    assert (real["before"][-5:], real["after"][-5:]) == ("10:15", "10:47")


def test_a_history_that_only_grew_is_no_break():
    cold = save([chat(system(), user("Why?"))], "cold")
    found = compare(cold, save([chat(system(), user("Why?"), said("So."), user("Ah."))], "warm"))
    assert (found.likely_cache_breaks, found.spine_stable, found.difference) == ([], True, None)


def test_the_salts_of_two_runs_are_no_difference(cli, write):
    text = """
        system: Be brief.
        turns: [{repeat: 2, user: Go., reminder: Plan., steps: [{run: ls, output: a}], reply: Ok.}]
    """
    for out, arm, seed in (("a", "prefix", 1), ("b", "prefix", 2), ("c", "reminder-inline", 3)):
        assert (
            cli("run", write("s.yaml", text), "--arm", arm, "--seed", seed, "--out", out).code == 0
        )
    assert (compare("a", "b").spine_stable, compare("a", "b").difference) == (True, None)
    found = compare("a", "c")
    assert (found.spine_stable, found.difference.call, found.difference.message) == (True, 3, 1)


@pytest.mark.parametrize("provider", ["openai", "deepseek", "claude-openrouter"])
def test_a_salt_that_is_sent_as_a_session_id_is_none_either(cli, write, provider):
    scenario = write("s.yaml", "turns: [{user: Go., steps: [{run: ls, output: a}], reply: Ok.}]")
    for seed in "12":
        flags = ("--arm", "prefix", "--provider", provider)
        assert cli("run", scenario, *flags, "--seed", seed, "--out", seed).code == 0
    found = compare("1", "2")
    assert (found.likely_cache_breaks, found.spine_stable, found.difference) == ([], True, None)


@pytest.mark.slow
@settings(max_examples=50)
@given(
    st.dictionaries(
        st.sampled_from(["label", "notes", "latency_ms", "prompt_tokens", "cached_tokens", *SPINE]),
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats()
        | st.text(max_size=4)
        | st.just([{}]),
    )
)
def test_any_summary_is_compared_or_refused(data):
    try:
        found = compare(*summaries(data, data))
    except InputError as error:
        assert str(error).startswith("cold.json: ")
    else:
        assert (found.likely_cache_breaks, found.latency_delta_ms or 0) == ([], 0)
        assert 0 <= (found.warm_cache_share or 0) <= 1


def test_the_latency_delta_has_no_rounding_noise():
    found = compare(*summaries({"latency_ms": 1200.5}, {"latency_ms": 800.2}))
    assert found.latency_delta_ms == -400.3


def test_a_trace_may_open_with_a_line_that_is_no_request():
    cold = save([{"started": "today"}, chat(system(), user("Hi"))], "cold.jsonl")
    warm = save([{"body": chat(system("Be brief."), user("Hi"))}], "warm.jsonl")
    assert compare(cold, warm).likely_cache_breaks[0] == "system prompt changed"
