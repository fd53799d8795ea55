import json

import pytest

from outlast.bench.external.forwarded import OWN_CALL_HEADER, read_call, request_body
from outlast.bench.external.upstream import ProgramCall
from outlast.llm.prompt.messages import Message, Request


def said(role, content):
    return {"role": role, "content": content}


SYSTEM, NEWEST = said("system", "Be brief."), said("user", "Please summarise the design for me.")
HISTORY = [SYSTEM, said("user", "Hi"), said("assistant", "Hello"), NEWEST]
SENT = Request(tuple(map(Message.of, HISTORY)), params={"model": "m", "max_tokens": 50})
BODY = json.loads(request_body("chat", SENT))
SQUEEZED = [*HISTORY[:-1], said("user", "summarise design")]
ASK = said("user", "Write a short summary of the above.")


@pytest.mark.parametrize(
    "body",
    [
        BODY,
        BODY | {"messages": [NEWEST]},
        BODY | {"messages": SQUEEZED},
        BODY | {"messages": [*HISTORY, said("user", "Older results were compacted.")]},
        BODY | {"messages": [said("user", "Earlier, I was asked to sum up."), NEWEST]},
        BODY | {"max_tokens": 4096},
        {"messages": HISTORY},
        {"messages": SQUEEZED, "max_tokens": 50},
    ],
)
def test_the_forwarded_call_is_recognised_however_it_was_edited(body):
    forwarded = read_call(ProgramCall("chat", body, {}), "chat", SENT)
    assert [message.body for message in forwarded.messages] == body["messages"]


@pytest.mark.parametrize(
    "body",
    [
        {"messages": [said("user", "Give this chat a title.")], "max_tokens": 50},
        {"messages": [said("system", "Sum up this chat."), *HISTORY[1:]]},
        BODY | {"messages": [*HISTORY, ASK]},
        BODY | {"messages": [said("system", "Sum up this chat."), said("user", "Hi. Hello.")]},
        BODY | {"messages": [*HISTORY, said("user", "TL;DR?")], "max_tokens": 200},
    ],
)
def test_a_call_of_the_proxys_own_is_not_taken_for_it(body):
    assert read_call(ProgramCall("chat", body, {}), "chat", SENT) is None


def test_a_header_settles_it():
    assert read_call(ProgramCall("chat", BODY, {OWN_CALL_HEADER: "1"}), "chat", SENT) is None


@pytest.mark.parametrize("api", ["anthropic", "responses"])
def test_another_api_loses_nothing_of_the_messages_that_stay(api):
    function = {"name": "read", "arguments": '{"path": "a.py"}'}
    call = {"id": "functions.read:0", "type": "function", "function": function}
    reply = {**said("assistant", None), "reasoning_content": "Hm.", "tool_calls": [call]}
    result = {**said("tool", "the whole file"), "tool_call_id": call["id"]}
    sent = Request(tuple(map(Message.of, [*HISTORY, reply, result])), params=SENT.params)
    body = json.loads(request_body(api, sent).replace(b"the whole file", b"a stub"))
    *unchanged, edited = read_call(ProgramCall(api, body, {}), api, sent).messages
    assert tuple(unchanged) == sent.messages[:-1]
    assert (edited.text, edited.body["tool_call_id"]) == ("a stub", call["id"])
