import gc
import weakref

import pytest

from outlast.llm.prompt.difference import first_difference
from outlast.llm.providers.dialect import Dialect, with_marker
from outlast.llm.providers.profile import Provider
from support.mocking import say

CALL = {"id": "c", "type": "function", "function": {"name": "read", "arguments": "{}"}}
HISTORY = (
    say("system", "Rules"),
    say("user", "Go"),
    say("assistant", None, tool_calls=[CALL]),
    say("tool", "Text", tool_call_id="c"),
    say("assistant", "Done", reasoning_content="Mine"),
    say("user", "More"),
)


def request(messages=HISTORY, salt="salt", **profile):
    return Dialect(Provider(**profile), salt).request(messages, None, 7)


def test_without_quirks_nothing_is_added():
    assert request().messages == HISTORY
    assert request().params == {"model": "default", "max_tokens": 7}


def test_parameters():
    quirks = {"output_limit": "max_completion_tokens", "temperature": 0}
    params = request(model="m", quirks=quirks, body={"top_k": 1}).params
    assert params == {"model": "m", "temperature": 0, "top_k": 1, "max_completion_tokens": 7}


def test_each_trial_has_an_id_of_its_own():
    profile = {"cache": {"isolation_field": "cache_salt"}, "quirks": {"session_field": "session"}}
    first, again, other = (request(salt=salt, **profile).params for salt in ("é 1", "é 1", "é 2"))
    assert first == again
    assert first["cache_salt"] == first["session"] != other["session"]


def test_scripted_replies_get_the_fields_that_they_lack():
    quirks = {"assistant_fields": {"reasoning_content": ""}, "tool_call_fields": {"sign": "x"}}
    sent = request(quirks=quirks).messages
    assert sent[2] is say(
        "assistant", None, tool_calls=[CALL | {"sign": "x"}], reasoning_content=""
    )
    assert (*sent[:2], *sent[3:]) == (*HISTORY[:2], *HISTORY[3:])
    assert HISTORY[2].body == {"role": "assistant", "content": None, "tool_calls": [CALL]}


def test_markers_move_along_without_a_break():
    before, after = (request(HISTORY[:end], quirks={"cache_control": True}) for end in (4, 6))
    assert [message.marked for message in before.messages] == [True, False, False, True]
    assert [message.marked for message in after.messages] == [True, *[False] * 4, True]
    assert first_difference(before, after) is None


def test_markers_ask_for_the_one_hour_cache():
    sent = request(quirks={"cache_control": True}, cache={"rule": "breakpoint", "ttl": "1h"})
    assert sent.messages[-1].body["content"][0]["cache_control"]["ttl"] == "1h"


def test_an_arms_own_markers_are_left_alone():
    own = (HISTORY[0], with_marker(HISTORY[1]), *HISTORY[2:])
    assert request(own, quirks={"cache_control": True}).messages == own


@pytest.mark.parametrize(
    ("markers", "written", "options"),
    [
        ("none", {}, None),
        (
            "prompt_cache_breakpoint",
            {"prompt_cache_breakpoint": {"mode": "explicit"}},
            {"mode": "explicit"},
        ),
    ],
)
def test_an_arms_markers_are_written_as_the_provider_takes_them(markers, written, options):
    sent = request(tuple(map(with_marker, HISTORY[1:3])), quirks={"markers": markers})
    assert sent.messages[0].body["content"] == [{"type": "text", "text": "Go", **written}]
    assert sent.messages[1] is HISTORY[2]
    assert sent.params.get("prompt_cache_options") == options
    assert request(quirks={"markers": markers}) == request()


def test_dropped_messages_are_not_held():
    dialect = Dialect(Provider(quirks={"cache_control": True, "tool_call_fields": {"a": 1}}), "")
    sent = weakref.ref(dialect.request((say("assistant", "Passing"),), None, 1).messages[0])
    dialect.request((say("user", "Next"),), None, 1)
    gc.collect()
    assert sent() is None
