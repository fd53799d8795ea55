"""OpenInference's spans, in each export that holds them."""

import json

import pytest

import outlast
from outlast.logs.sessions.detect import read_logs
from support import logs, request_logs
from support.logs import SESSION, iso, save
from support.request_logs import flattened
from support.stories import read, story


def otlp(calls):
    def pair(key, value):
        kind = "intValue" if isinstance(value, int) else "stringValue"
        return {"key": key, "value": {kind: str(value)}}

    spans = [
        {"traceId": "dA==", "spanId": f"s{at}", "startTimeUnixNano": f"{logs.START + at}000000000"}
        | {"attributes": [pair(*each) for each in flat(llm).items()]}
        for at, llm in calls
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def flat(llm):
    return {"openinference.span.kind": "LLM", **flattened(llm, "llm")}


def span(at, attributes, parent=None, trace="t"):
    context = {"trace_id": trace, "span_id": f"s{at}"}
    times = {"start_time": iso(at), "parent_id": parent and f"s{parent}"}
    return {"context": context, **times, "attributes": attributes}


def table_row(at, llm):
    messages = {
        f"attributes.llm.{name}": [
            {"message." + key: value for key, value in entry["message"].items()}
            for entry in llm[name]
        ]
        for name in ("input_messages", "output_messages")
    }
    counts = flattened(llm["token_count"], "attributes.llm.token_count")
    return {
        "context.trace_id": "t",
        "context.span_id": f"s{at}",
        "span_kind": "LLM",
        "start_time": (logs.START + at) * 1000,
        "attributes.llm.model_name": "m",
        **{name: float(number) for name, number in counts.items()},
        **messages,
        "attributes.session.id": None,
    }


EXPORTS = {
    "otlp": otlp,
    "phoenix-api": lambda calls: {
        "data": [span(at, flattened(llm, "llm")) | {"span_kind": "LLM"} for at, llm in calls]
    },
    "nested": lambda calls: [span(at, {"llm": llm}) for at, llm in reversed(calls)],
    "quoted": lambda calls: {"spans": [span(at, json.dumps({"llm": llm})) for at, llm in calls]},
    "table": lambda calls: [table_row(*call) for call in calls],
}


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_session(export):
    calls = [*zip((call.at for call in SESSION), request_logs.openinference_calls(), strict=True)]
    log = read(EXPORTS[export](calls))
    assert (log.format, story(log.main)) == (
        "openinference",
        story(read(request_logs.trace()).main),
    )
    found = [
        (c.time - logs.START, c.usage.prompt_tokens, c.usage.cached_tokens) for c in log.billed
    ]
    assert found == [(call.at, call.prompt, call.cached) for call in SESSION]


def counted(kind, prompt, **more):
    names = {"llm.model_name": "m", "llm.token_count.prompt": prompt}
    return {"openinference.span.kind": kind, **names, **more}


def prompts(*spans):
    found = read_logs(save("log", [*spans]))
    return [sorted(call.usage.prompt_tokens for call in log.billed) for log in found]


def test_a_call_counts_once_however_it_is_wrapped():
    assert prompts(
        span(1, counted("AGENT", 300)),
        span(2, counted("LLM", 100), parent=1),
        span(3, counted("LLM", 100), parent=2),
        span(4, counted("UNKNOWN", 200), parent=1),
        span(5, {"openinference.span.kind": "TOOL"}, parent=4),
        span(6, counted("LLM", 50), parent=5),
        span(7, counted("EMBEDDING", 9), parent=1),
    ) == [[50, 100, 200]]


def test_an_agents_total_counts_only_where_no_call_has_one():
    assert prompts(span(1, counted("AGENT", 300)), span(2, counted("CHAIN", 300), 1)) == [[300]]


def test_the_session_of_a_traces_root_joins_its_calls_to_those_of_other_traces():
    root = {"openinference.span.kind": "CHAIN", "session.id": "chat"}
    assert prompts(
        *(span(1, root, trace=trace) for trace in "ab"),
        *(span(2, counted("LLM", n), 1, trace) for n, trace in enumerate("abc", 1)),
    ) == [[1, 2], [3]]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"prompt": 900, "prompt_details.cache_read": 800, "total": 950}, (900, 50)),
        ({"prompt": 100, "prompt_details.cache_read": 800}, (900, 50)),
        ({"prompt": 500, "prompt_details.cache_write": 400, "total": 950}, (900, 50)),
        ({"prompt": 900, "completion_details.reasoning": 30, "total": 950}, (900, 50)),
        ({"prompt": 900, "completion_details.reasoning": 30, "total": 980}, (900, 80)),
    ],
)
def test_details_are_within_their_count_unless_the_figures_show_otherwise(counts, expected):
    attributes = counted("LLM", 0) | flattened({"completion": 50} | counts, "llm.token_count")
    [log] = read_logs(save("log", [span(1, attributes)]))
    assert [(call.usage.prompt_tokens, call.usage.output_tokens) for call in log.billed] == [
        expected
    ]


def test_explain_shows_the_text_that_broke_the_cache():
    spans = request_logs.openinference()
    for number, each in enumerate(spans):
        system = f"Today is 2026-03-0{4 + (number >= 3)}. Mend the shapes."
        each["attributes"]["llm.invocation_parameters"] = json.dumps({"system": system})
    found = outlast.explain(save("log", spans))
    [broke] = found["breaks"]
    assert (broke["request"], broke["cause"], "03-05" in broke["after"]) == (3, "clock", True)


def test_hidden_messages_are_billed_and_not_replayed(cli):
    spans = request_logs.openinference()
    for each in spans:
        each["attributes"]["input.value"] = "__REDACTED__"
    assert outlast.spend(save("log", spans))["total"]["calls"] == len(SESSION)
    assert "usage, but no messages" in cli("import", "log").err


def test_a_full_miss_is_seen_where_a_count_of_zero_is_left_out():
    spans = request_logs.openinference()
    for each in spans:
        each["attributes"] = {name: value for name, value in each["attributes"].items() if value}
    [miss] = outlast.explain(save("log", spans))["misses"]
    assert (miss["request"], miss["cause"], miss["reread_tokens"]) == (3, "expiry", 2_110)
