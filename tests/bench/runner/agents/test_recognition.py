import json

import pytest

from outlast.bench.context.context import Context
from outlast.bench.context.items import Command
from outlast.bench.external.program_file import ProgramFile
from outlast.bench.runner.agents.recognition import AwaitedStep, CallRecogniser
from outlast.bench.runner.agents.sent_prompt import PromptReader
from outlast.bench.runner.agents.side_replies import json_for
from outlast.bench.runner.agents.texts import holds_lines, unwrapped
from outlast.llm.prompt.messages import Request

TOOLS = [{"type": "function", "function": {"name": "run"}}]
SYSTEM = {"role": "system", "content": "You write code, and summarise your changes."}
SUMMARY = "The first sentence of a summary."
RESULTS = AwaitedStep(call_ids=frozenset({"call_1_0"}), results=("All passed.",))


def said(text, role="user"):
    return {"role": role, "content": text}


def ran(call_id="call_1_0"):
    call = {"id": call_id, "function": {"name": "run", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": call_id, "content": "[cleared]"}
    return [SYSTEM, said("Test it."), {"role": "assistant", "tool_calls": [call]}, result]


def request(messages, tools=TOOLS, **params):
    return Request.from_body({"messages": messages, "tools": tools, **params})


def recogniser(tools=TOOLS, **keys):
    reader = PromptReader(is_coding_agent=False)
    call = Command("All passed.", id="call_1_0", name="run", arguments="{}", label="", batch="")
    reader.expect_call(call, "run", "{}")
    sorter = CallRecogniser(ProgramFile(kind="agent", command=["agent"], **keys), reader)
    sorter.note_turn(Context(), is_coding_agent=False)
    sorter.note_step(request([SYSTEM, said("Test it.")], tools))
    return sorter


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        ("step", request(ran())),
        ("step", request(ran("renamed"))),
        ("step", request(ran(), tools=[])),
        ("step", request([*ran(), said("<system-reminder>Write a summary.</system-reminder>")])),
        ("step", request([SYSTEM, said("You ran the tests.\nAll passed.")])),
        ("step", request([*ran(), said("[Older results were compacted.]")])),
        ("step", request([said(f"It is 09:41. {SYSTEM['content']}", "system"), *ran()[1:]])),
        ("side", request([said("You judge.", "system"), *ran()[1:]])),
        ("side", request(ran()[1:], tools=[])),
        ("summary", request([*ran(), said("Write a handoff note.")])),
        ("summary", request([*ran()[:2], said("Condense the above.")])),
        ("summary", request([said("You summarise.", "system"), *ran()[1:]], tools=[])),
        ("summary", request([said("Résume.", "system"), said("All passed. " * 800)], tools=[])),
        ("side", request([*ran(), said("Is this a loop?")], max_tokens=5)),
        ("side", request([*ran(), said("Is this a loop?")], tool_choice="none")),
        ("side", request([*ran(), said("Is this a loop?")], model="small")),
        ("side", request([said("You judge.", "system"), *ran()[1:]], tools=[])),
        ("side", request(ran(), response_format={"type": "json_object"})),
        ("side", request(ran()[:2])),
        ("ping", request(ran(), max_tokens=1)),
    ],
)
def test_a_call_after_tool_calls(kind, sent):
    assert recogniser().kind_of(sent, RESULTS) == kind


@pytest.mark.parametrize(
    ("kind", "last"),
    [
        ("step", "Give the chart a title, and summarise it."),
        ("side", "Write a title for: Give the chart a title, and summarise it."),
        ("summary", "Summarise: Test it. Give the chart a title, and summarise it."),
    ],
)
def test_the_users_own_words_ask_for_nothing_in_a_chat_without_tools(kind, last):
    awaited = AwaitedStep(message="Give the chart a title, and summarise it.")
    assert recogniser(tools=[]).kind_of(request([SYSTEM, said(last)], tools=[]), awaited) == kind


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        ("step", request([SYSTEM, said("[09:41] Now fix it.")])),
        ("side", request([SYSTEM, said("Write a title for: Now fix it.")])),
        ("side", request([SYSTEM, said("Is this rude? Now fix it.")], tools=[])),
        ("side", request([said("Now fix it.")], tools=[])),
    ],
)
def test_a_call_that_quotes_the_new_message(kind, sent):
    assert recogniser().kind_of(sent, AwaitedStep(message="Now fix it.")) == kind


def test_a_summary_stands_for_what_a_step_brings_once():
    sorter = recogniser()
    asking = said("Summarise.")
    sorter.note_summary(request([*ran(), asking]), SUMMARY)
    compacted = [SYSTEM, said(f"Summary: {SUMMARY}"), said("Go on from the summary.")]
    assert sorter.kind_of(request([*compacted[:2], asking]), RESULTS) == "summary"
    assert sorter.kind_of(request(compacted), None) == "side"
    assert sorter.kind_of(request(compacted), RESULTS) == "step"
    sorter.note_step(request(compacted))
    assert sorter.kind_of(request(compacted[:2]), RESULTS) == "side"


def test_an_output_limit_that_has_shrunk_to_one_is_no_ping():
    sorter = recogniser()
    for limit in (9_000, 2_000):
        sorter.note_step(request(ran()[:2], max_tokens=limit))
    assert sorter.kind_of(request(ran(), max_tokens=1), RESULTS) == "step"
    assert sorter.kind_of(request(ran()[:2], max_tokens=1), RESULTS) == "ping"


def test_a_file_can_say_which_calls_are_no_steps():
    sent = request([*ran(), said("Fasse zusammen.")])
    assert recogniser(summary_calls="^Fasse").kind_of(sent, RESULTS) == "summary"
    assert recogniser(side_calls="^Fasse").kind_of(sent, RESULTS) == "side"


def test_a_text_is_held_through_numbers_and_json_but_not_with_a_line_missing():
    text = 'print("a")\n\n    return 1\n'
    assert holds_lines('<file>\n1: print("a")\n2:\n3:     return 1</file>', text)
    assert holds_lines(unwrapped(json.dumps({"output": [text]})), text)
    assert not holds_lines('1: print("a")\n[cut]', text)


def test_the_answer_to_a_schema_has_every_property():
    schema = {
        "type": "OBJECT",
        "properties": {
            "why": {"type": ["string", "null"]},
            "next": {"enum": ["user", "model"]},
            "scores": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/score"}},
        },
        "$defs": {"score": {"anyOf": [{"type": "number", "minimum": 1}]}},
    }
    assert json.loads(json_for(schema, "So.")) == {"why": "So.", "next": "user", "scores": [1]}
