"""What only coding agents ask of a server: Gemini's API, and a custom tool of Responses."""

import json

import pytest

from outlast.llm.prompt.messages import Message
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols import gemini_server, responses_server
from outlast.llm.protocols.server_protocol import Completion, RequestRefused


def calling(**call):
    reply = Message.of({"role": "assistant", "content": None, "tool_calls": [{"id": "a", **call}]})
    return Completion("model", reply, Usage(100, 60, 0, 7))


def test_geminis_reply_reads_back_as_the_same_call():
    completion = calling(function={"name": "read", "arguments": '{"path":"x"}'})
    [event] = gemini_server.events(gemini_server.response_body(completion), {})
    body = json.loads(event.removeprefix(b"data: "))
    assert body["usageMetadata"] == {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 60,
        "candidatesTokenCount": 7,
        "totalTokenCount": 107,
    }
    sent = {
        "contents": [body["candidates"][0]["content"]],
        "generationConfig": {"maxOutputTokens": 9},
    }
    request = gemini_server.read_request(sent, {}, {})
    assert (request.messages[0].calls, request.output_limit) == (completion.reply.calls, 9)
    with pytest.raises(RequestRefused, match=r"count \(101\) exceeds"):
        gemini_server.allowed_output(101, 0, 100)


def test_a_custom_tool_gets_free_text():
    body = responses_server.response_body(calling(custom={"name": "exec", "input": "text(1)"}))
    [item] = body["output"]
    assert (item["type"], item["call_id"], item["input"]) == ("custom_tool_call", "a", "text(1)")
    assert b"response.custom_tool_call_input.done" in b"".join(responses_server.events(body, {}))
