"""The usage has the last word on what a difference did."""

import pytest

from outlast.diagnosis.explain.explain import explain
from support.claude import RULES, answered, request, well_cached
from support.traces import call, chat, result, said, system, used, user

LINES = {
    "billing": "x-anthropic-billing-header: cc_version=2.1.1; cch={}a3f9;",
    "other": "Gateway trace: {}c2e91ab",
}


def found(trace, **flags):
    return [(f.request, f.cause) for f in explain(trace, **flags).findings]


def opened(line, count=4, rules=lambda n: RULES):
    return [request(n, system=(LINES[line].format(n), rules(n))) for n in range(count)]


@pytest.mark.parametrize("line", LINES)
def test_a_difference_that_the_usage_clears_is_no_break(line):
    explanation = explain(well_cached(opened(line)))
    assert (explanation.findings, explanation.conversations, explanation.appends) == ([], 1, 3)


@pytest.mark.parametrize("at", [1, 3])
@pytest.mark.parametrize("line", LINES)
def test_it_hides_no_real_break_further_on(line, at):
    bodies = opened(line, rules=lambda n: f"{RULES}\nToday is 2026-03-0{4 + (n >= at)}.")
    trace = well_cached(bodies)
    trace[at] = answered(bodies[at], 0, 3000 + 500 * at)
    assert found(trace) == [(at, "clock")]
    bodies = opened(line)
    bodies[3]["messages"][2]["content"][0]["content"] = "[cleared]"
    trace = [*well_cached(bodies[:3]), answered(bodies[3], 2900, 1100)]
    [broke] = explain(trace).findings
    assert (broke.request, broke.cause, broke.message) == (3, "result-pruned", 2)


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize(("pause", "cause"), [(10, "provider-miss"), (900, "expiry")])
def test_nor_does_it_take_the_blame_for_a_miss(line, pause, cause):
    trace = well_cached(bodies := opened(line))
    trace[2]["time"], trace[3] = 0, answered(bodies[3], 0, 4500, time=pause)
    assert found(trace) == [(3, cause)]


def test_the_billing_line_is_a_break_where_nothing_strips_it():
    bodies, broken = opened("billing", 3), [(1, "billing-line"), (2, "billing-line")]
    assert found([answered(body, 0, 3000 + 500 * n) for n, body in enumerate(bodies)]) == broken
    assert (found(bodies), found(bodies, model="qwen3-coder")) == ([], broken)


def test_a_clock_behind_the_billing_line_is_found_although_no_call_ever_hits():
    bodies = opened("billing", 3, lambda n: f"{RULES}\nNow: 10:0{n}")
    trace = [answered(body, 0, 3000 + 500 * n) for n, body in enumerate(bodies)]
    assert found(trace) == [(1, "clock"), (2, "clock")]


def test_a_small_edit_at_the_end_is_a_break_although_nearly_all_was_read():
    opening = [system(RULES), user("Why?"), call("call_1")]
    first = chat(*opening, result("call_1", "Row 7 is short. " * 20))
    second = chat(*opening, result("call_1", "[cleared]"), said("So."), user("Ah."))
    assert found([used(first, 2700, 0), used(second, 2620, 2580)]) == [(1, "result-pruned")]


def test_reasoning_that_the_provider_never_read_is_not_missed():
    thought = said("So.", reasoning_content="Let me see. " * 200)
    first = chat(system(RULES), user("Why?"), thought, user("And?"))
    second = chat(system(RULES), user("Why?"), said("So."), user("And?"), said("Yes."), user("Ah."))
    assert found([used(first, 2600, 0), used(second, 2620, 2560)]) == []
    assert found([used(first, 3400, 0), used(second, 2620, 2560)]) == [(1, "reasoning-stripped")]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"tool_choice": {"type": "any"}}, "tool-choice-changed"),
        ({"thinking": {"type": "enabled", "budget_tokens": 2000}}, "effort-changed"),
        ({"speed": "fast"}, "parameters-changed"),
    ],
)
def test_a_setting_is_a_break_where_the_provider_says_so(setting, cause):
    bodies = [request(1), request(2, **setting)]
    trace = [answered(bodies[0], 0, 3500), answered(bodies[1], 2900, 1100)]
    assert found(bodies) == found(trace) == [(1, cause)]
    assert explain(trace).breaks[0].reread_tokens == 603
    assert found(well_cached(bodies)) == []


def test_tool_choice_spares_claudes_system_prompt_and_all_of_openais():
    bodies = [request(1, tool_choice={"type": "auto"}), request(2), request(3, tool_choice="none")]
    explanation = explain(bodies)
    [broke] = explanation.breaks
    assert broke.reread_tokens == pytest.approx(explanation.sizes[1] - 2500, abs=20)
    assert found(bodies, model="gpt-5.4") == []


def test_what_the_server_cleared_at_the_clients_wish_is_no_miss():
    edits = {"applied_edits": [{"type": "clear_tool_uses_20250919"}]}
    trace = [
        answered(request(3), 0, 4500),
        answered(request(4), 2900, 900, context_management=edits),
    ]
    assert found(trace) == [(1, "result-pruned")]


SCHEMAS = {
    "chat": lambda s: {"response_format": {"type": "json_schema", "json_schema": {"schema": s}}},
    "responses": lambda s: {"text": {"format": {"type": "json_schema", "schema": s}}},
    "anthropic": lambda s: {"output_config": {"format": {"type": "json_schema", "schema": s}}},
    "gemini": lambda s: {"generationConfig": {"responseJsonSchema": s}},
}


@pytest.mark.parametrize("api", SCHEMAS)
def test_a_changed_output_schema_is_a_break_unless_the_cache_held(api):
    history = [system(RULES), user("Judge this."), said("Fine."), user("And this.")]
    first = chat(*history[:2], **SCHEMAS[api]({"required": ["answer"]}))
    second = chat(*history, **SCHEMAS[api]({"required": ["verdict"]}))
    assert found([first, second]) == [(1, "output-schema-changed")]
    assert found([used(first, 3_000, 0), used(second, 3_020, 0)]) == [(1, "output-schema-changed")]
    assert found([used(first, 3_000, 0), used(second, 3_020, 2_992)]) == []
