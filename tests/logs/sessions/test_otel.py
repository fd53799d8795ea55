import json

import pytest

from outlast.logs.sessions.detect import read_logs
from outlast.logs.sessions.file_access import detect_file_access
from support.logs import save

ASKED = [{"role": "user", "parts": [{"type": "text", "content": "Look."}]}]
CALL = {"type": "tool_call", "id": "t", "name": "read_file", "arguments": {"path": "a.py"}}
CALLED = [{"role": "assistant", "parts": [CALL]}]
RESULT = [{"role": "tool", "parts": [{"type": "tool_call_response", "id": "t", "response": "x"}]}]


def used(prompt, **more):
    counts = {"input_tokens": prompt, "output_tokens": 9, "cache_read.input_tokens": 40}
    named = {f"gen_ai.usage.{name}": count for name, count in counts.items()}
    return named | {f"gen_ai.{key}.messages": json.dumps(value) for key, value in more.items()}


def spans(with_text):
    """An agent's span that adds up two calls, of which a framework wraps the first."""
    texts = [{"input": ASKED, "output": CALLED}, {"input": ASKED + CALLED + RESULT}]
    first, second = texts if with_text else ({}, {})
    return [
        ("a", "", used(300)),
        ("w", "a", used(100)),
        ("1", "w", used(100, **first)),
        ("2", "a", used(200, **second)),
    ]


def otlp(listed):
    def pairs(attributes):
        return [
            {"key": key, "value": {"intValue" if type(value) is int else "stringValue": str(value)}}
            for key, value in attributes.items()
        ]

    made = [
        {"traceId": "t", "spanId": own, "parentSpanId": parent, "attributes": pairs(attributes)}
        for own, parent, attributes in listed
    ]
    return [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]} for span in made]


def jaeger(listed):
    made = [
        {
            "traceID": "t",
            "spanID": own,
            "references": [{"spanID": parent}],
            "tags": [{"key": key, "value": value} for key, value in attributes.items()],
        }
        for own, parent, attributes in listed
    ]
    return {"data": [{"spans": made}]}


def console(listed):
    return [
        {"context": {"trace_id": "t", "span_id": own}, "parent_id": parent, "attributes": given}
        for own, parent, given in listed
    ]


@pytest.mark.parametrize("export", [otlp, jaeger, console])
@pytest.mark.parametrize("with_text", [True, False])
def test_only_the_innermost_spans_are_calls(export, with_text):
    [log] = read_logs(save("spans.json", export(spans(with_text))))
    detect_file_access(log)
    assert [(c.usage.prompt_tokens, c.usage.cached_tokens) for c in log.billed] == [
        (100, 40),
        (200, 40),
    ]
    assert [(call.access.read, call.output) for call in log.calls] == [("a.py", "x")] * with_text
