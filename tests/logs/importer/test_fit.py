"""Logs from a made-up provider whose way of counting is known."""

import json
import random

import pytest

from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.tokenizers import count_tokens
from outlast.logs.importer.importing import import_log
from support import logs
from support.replays import fitted_steps, prompt_errors

SCALE, UNSEEN, PER_MESSAGE, PER_CALL = 1.3, 6500, 5, 20


def billed(*texts):
    return round(SCALE * sum(map(count_tokens, texts)))


def session(calls=30, sending=True, compact_at=None, window=10**9, thinking=300):
    """A Codex log, with a new turn every sixth call and reasoning that it does not show."""
    chance = random.Random(1)
    lines, history, thought, total = [logs.codex_line("session_meta")], 0, 0, 0
    for n in range(calls):
        if n == compact_at:
            lines.append(logs.codex_line("compacted", replacement_history=[{"type": "compaction"}]))
            history, thought = 1300, 0
        if n % 6 == 0:
            lines.append(logs.codex_message("user", said := generate(("user", n), 40)))
            history += billed(said) + PER_MESSAGE
            thought *= sending is True
        prompt = min(window, UNSEEN + history + thought * bool(sending))
        command, result = f"make {n}", generate(n, chance.randint(50, 900))
        written = billed("exec_command", json.dumps({"cmd": command})) + PER_CALL
        reasoning = chance.randint(0, thinking)
        total += prompt
        lines += [
            logs.codex_call(n, command),
            logs.codex_usage(total, prompt, 0, written + reasoning, reasoning),
            logs.codex_output(n, result),
        ]
        history += written + billed(result) + 2 * PER_MESSAGE
        thought += reasoning
    return logs.save("log.jsonl", lines)


@pytest.mark.parametrize("sending", [True, "turn", False])
def test_the_fit_finds_how_the_provider_counts(sending, logged):
    path = session(sending=sending)
    scenario = import_log(path)
    assert scenario.send_reasoning == sending
    assert scenario.tokens.scale == pytest.approx(SCALE, rel=0.02)
    assert scenario.system[0].tokens[0] * SCALE == pytest.approx(UNSEEN, rel=0.03)
    assert "the fit" not in logged()
    calls = fitted_steps(path)
    assert len(calls) == 30 and prompt_errors(calls)[1] < 0.003
    made, recorded = (
        sum(c[key] for c in calls) for key in ("output_tokens", "recorded_output_tokens")
    )
    assert made == pytest.approx(recorded, rel=0.01)


def test_an_encrypted_summary_gets_its_size_from_the_calls_after_it():
    calls = fitted_steps(session(compact_at=15))
    assert calls[15]["prompt_tokens"] == pytest.approx(UNSEEN + 1300, rel=0.005)
    assert len(calls) == 30 and prompt_errors(calls)[1] < 0.005


def test_a_prompt_that_stops_growing_is_reported_and_does_not_bend_the_fit(logged):
    scenario = import_log(session(window=18_000, thinking=0))
    recorded = [step.recorded.prompt_tokens for turn in scenario.turns for step in turn.steps]
    first_full = recorded.index(18_000) + 1
    printed = logged()
    assert any(f"stops growing at call {call} " in printed for call in (first_full, first_full + 1))
    assert scenario.tokens.scale == pytest.approx(SCALE, rel=0.03)


def test_another_model_is_left_out_of_the_fit(logged):
    lines = logs.pi()
    lines[-1]["message"] |= {"model": "other", "usage": {"input": 9000}}
    import_log(logs.save("log", lines))
    printed = logged()
    assert "Fitted to the usage of 4 calls" in printed


def test_a_placeholder_for_the_output_count_is_unknown():
    call = logs.Call(0, 2000, 0, generate(1, 200), "go", output=2)
    (turn,) = import_log(logs.save("log", logs.claude_code([call]))).turns
    assert (turn.recorded.prompt_tokens, turn.recorded.output_tokens) == (2000, None)


def test_a_sub_agent_and_kept_steps_replay_at_their_recorded_sizes():
    def said(name, tokens, at, prompt, **more):
        usage = {"input_tokens": prompt, "output_tokens": tokens}
        return logs.claude_reply(name, generate(name, tokens), at, usage, **more)

    def asked(at, **more):
        return logs.claude_user(generate(at, 96), at, **more)

    kept = {"preservedSegment": {"headUuid": "n2"}}
    main = [
        *(asked(0), said("a", 996, 1, 5000), asked(2), said("b", 496, 3, 6100)),
        *(asked(10), said("c", 196, 11, 6700)),
        {"type": "system", "subtype": "compact_boundary", "compactMetadata": kept},
        asked(12, isCompactSummary=True),
        *(asked(20), said("d", 10, 21, 6000)),
    ]
    side = [asked(5, isSidechain=True), said("x", 10, 6, 2000, isSidechain=True)]
    lines = [
        *logs.chained(main, "uuid", "parentUuid"),
        *logs.chained(side, "uuid", "parentUuid", "x"),
    ]
    calls = fitted_steps(logs.save("log.jsonl", lines))
    assert [c["prompt_tokens"] for c in calls] == pytest.approx(
        [5000, 6100, 2000, 6700, 6000], rel=0.01
    )
    assert [c["conversation"] == "main" for c in calls] == [True, True, False, True, True]


def test_a_fit_at_its_bounds_says_so(logged):
    calls = [logs.Call(n, 5000 + 3000 * n, 0, "Go on.", "go", "ls", "a.py") for n in range(12)]
    import_log(logs.save("log", logs.claude_code(calls)))
    assert "the fit ran to its bounds" in logged()
