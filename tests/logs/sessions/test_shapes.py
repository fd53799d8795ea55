"""A record that the decoder refuses is read as one that it accepts, apart from its odd values."""

import json

import msgspec
import pytest

from outlast.logs.sessions.formats.claude_records import ClaudeLine, ClaudeUsage
from outlast.logs.sessions.shapes import as_shape
from support import logs
from support.stories import read, story


def test_a_sound_record_is_fitted_as_the_decoder_would():
    usage = {"input_tokens": 3, "speed": None, "iterations": [{"type": "message"}], "new": 1}
    record = logs.claude_user("go", parentUuid=None, data={"message": {"uuid": "inner"}})
    record["message"]["usage"] = usage
    assert as_shape(record, ClaudeLine) == msgspec.json.decode(json.dumps(record), type=ClaudeLine)


@pytest.mark.parametrize(
    ("logged", "tokens"), [("12", 12), (12.0, 12), (-1, None), (10**30, None), ([12], None)]
)
def test_a_count_is_converted_or_absent(logged, tokens):
    usage = as_shape({"input_tokens": logged, "output_tokens": 5}, ClaudeUsage)
    assert usage == ClaudeUsage(input_tokens=tokens, output_tokens=5)


def test_other_values_of_the_wrong_type_are_converted_or_absent():
    record = {"type": None, "uuid": 7, "parentUuid": [], "data": "text", "message": {"usage": 1}}
    line = as_shape(record, ClaudeLine)
    assert (line.type, line.uuid, line.parent_uuid, line.progress) == ("", "7", "", None)
    assert line.message.usage is None


@pytest.mark.parametrize("odd", [{}, {"version": ["2.1"]}])
def test_blocks_say_the_same_whether_or_not_their_line_fits(odd):
    lines = [
        logs.claude_user([{"type": "text", "text": "go"}, logs.tool_use("x", "Pasted")]),
        logs.claude_reply("m1", {"type": "thinking", "thinking": "hm", "signature": "s"}),
        logs.claude_reply("m1", "Looking."),
        logs.claude_reply("m1", logs.tool_use("a", "Read", file_path="a")),
        logs.claude_reply("m1", {"type": "tool_result", "tool_use_id": "a"}),
        logs.claude_user(
            [{"type": "tool_result", "tool_use_id": "a", "content": "no", "is_error": True}]
        ),
    ]
    log = read([line | odd for line in lines])
    pasted = '{"type":"tool_use","id":"x","name":"Pasted","input":{}}'
    assert story(log.main) == [f">go\n{pasted}", "<Looking.[no]"]
    [reply] = log.replies
    [use] = reply.calls
    assert (reply.reasoning, use.arguments, use.failed) == ("hm", {"file_path": "a"}, True)
    assert log.unknown == {"tool_result block": 1}
