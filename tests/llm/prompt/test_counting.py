import pytest

from outlast.llm.prompt.counting import TokenCounter, TokenModel
from outlast.llm.prompt.messages import Request
from outlast.llm.prompt.prompt import Prompt
from outlast.llm.prompt.tokenizers import TOKEN_BYTES, count_tokens

TOOL = {"type": "function", "function": {"name": "read"}}
CALL = {"id": "1", "type": "function", "function": {"name": "read", "arguments": '{"a":"é"}'}}
REQUEST = Request.from_body(
    {
        "tools": [TOOL, TOOL],
        "messages": [
            {"role": "user", "content": " word" * 100},
            {"role": "assistant", "content": None, "tool_calls": [CALL, CALL, CALL]},
            *[{"role": "tool", "tool_call_id": "1", "content": " word" * 10}] * 3,
            {"role": "assistant", "content": " word" * 20},
        ],
    }
)


def size(request=REQUEST, **settings):
    counter = TokenCounter(TokenModel(**settings))
    assert Prompt(counter).show(request).size == counter.size(request)
    return counter.size(request)


def test_by_default_a_message_adds_four_a_request_three_and_tools_are_compact():
    tool = '{"type":"function","function":{"name":"read"}}'
    calls = 3 * (1 + count_tokens('{"a":"é"}'))
    assert size() == 150 + calls + count_tokens(f"[{tool},{tool}]") + 6 * 4 + 3


def test_a_spaced_template_writes_definitions_and_calls_as_json():
    tools = count_tokens('{"type": "function", "function": {"name": "read"}}\n' * 2)
    calls = 3 * count_tokens('{"name": "read", "arguments": {"a": "é"}}')
    assert size(tools_json="spaced") == 150 + calls + tools + 6 * 4 + 3


@pytest.mark.parametrize(
    ("overhead", "times"),
    {
        "per_request": 1,
        "per_message": 6,
        "per_reply": 2,
        "per_tool_result": 3,
        "per_tool_batch": 1,
        "per_tool_call": 3,
        "per_tool_list": 1,
        "per_tool": 2,
    }.items(),
)
def test_each_overhead_counts_once_for_each_of_its_kind(overhead, times):
    assert size(**{overhead: 15}) - size(**{overhead: 10}) == 5 * times


@pytest.mark.parametrize(("scale", "text"), [(0.5, 53), (1.3, 137), (2, 210)])
def test_the_scale_applies_to_text_alone_and_halves_round_up(scale, text):
    request = Request.from_body({"messages": [{"role": "user", "content": " word" * 105}]})
    assert size(request, scale=scale) == text + 4 + 3


@pytest.mark.parametrize("scale", [0.5, 0.75, 1.25, 1.5, 3])
@pytest.mark.parametrize("shared", [0, 1, 7, 50])
def test_scaled_texts_share_the_whole_tokens_before_the_first_word_that_differs(scale, shared):
    counter = TokenCounter(TokenModel(scale=scale, per_request=0, per_message=0))

    def tokens(word):
        message = {"role": "user", "content": " word" * shared + word + " word" * 20}
        return Prompt(counter).show(Request.from_body({"messages": [message]})).tokens

    assert tokens(" cat").shared_with(tokens(" dog")) == int(shared * scale) * TOKEN_BYTES
