"""Anthropic's own SDK plays long conversations with clearing, compaction and deferred tools.

A request costs 3 tokens and a message 4, beside their text.
"""

import json
from itertools import pairwise

import anthropic
import httpx2
import pytest

from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.tokenizers import count_tokens
from outlast.llm.protocols.response import read_response
from outlast.llm.server.model import ReplyScript
from support.serving import serving

CLEARING, COMPACT = "context-management-2025-06-27", "compact-2026-01-12"
ON_DEMAND = {"compaction": {"type": "summarize"}, "betas": ["compact-2026-09-04"]}
MARK = {"cache_control": {"type": "ephemeral"}}
SYSTEM = [{"type": "text", "text": generate("system", 996), **MARK}]
READ = {"name": "read", "description": "Reads a file.", "input_schema": {"type": "object"}}
PLACEHOLDER = count_tokens("[Result cleared.]")


@pytest.fixture(scope="module")
def served():
    script = ReplyScript()
    with (
        serving("anthropic", context_limit=80_000, script=script) as url,
        httpx2.Client(trust_env=False) as http,
    ):
        address = url.removesuffix("/v1")
        client = anthropic.Anthropic(base_url=address, api_key="k", http_client=http, max_retries=0)
        yield client.beta.messages, script


@pytest.fixture
def ask(served, request):
    """Makes a call. Each test has a model name, and so a cache, of its own."""
    messages, _ = served

    def ask(history, stream=False, **more):
        asked = {"model": request.node.name, "max_tokens": 20, "system": SYSTEM, **MARK, **more}
        if not stream:
            return messages.create(messages=history, **asked)
        with messages.stream(messages=history, **asked) as events:
            return events.get_final_message()

    return ask


def user(content):
    return {"role": "user", "content": content}


def edits(*listed):
    return {"context_management": {"edits": list(listed)}, "betas": [CLEARING, COMPACT]}


def tokens(value):
    return {"type": "input_tokens", "value": value}


def clearing(**settings):
    keep = {"type": "tool_uses", "value": 1}
    return edits({"type": "clear_tool_uses_20250919", "keep": keep, **settings})


def compacting(**settings):
    return edits({"type": "compact_20260112", "trigger": tokens(50_000), **settings})


def prompt(usage):
    return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens


def tool_history(*names):
    """A history in which each of these tools was called, and gave 1,000 tokens."""
    history = [user("Go")]
    for n, name in enumerate(names):
        use = {"type": "tool_use", "id": f"t{n}", "name": name, "input": {"q": generate(n, 50)}}
        result = {"type": "tool_result", "tool_use_id": f"t{n}", "content": generate(n, 1000)}
        history += [{"role": "assistant", "content": [use]}, user([result])]
    return history


def cleared(reply):
    return sum(edit.cleared_tool_uses for edit in reply.context_management.applied_edits)


@pytest.mark.parametrize("stream", [False, True])
def test_clearing_fires_in_batches_and_the_cache_is_lost_only_then(ask, stream):
    history = tool_history(*["read"] * 9)
    settings = clearing(trigger=tokens(5_000))
    replies = [ask(history[: 1 + 2 * uses], stream, **settings) for uses in range(10)]
    # The system prompt and four results pass 5,000. Three go, and three more pass it again.
    assert [*map(cleared, replies)] == [0, 0, 0, 0, 3, 3, 3, 6, 6, 6]
    [report] = replies[-1].context_management.applied_edits
    assert report.cleared_input_tokens == 6 * (1000 - PLACEHOLDER)
    for before, after in pairwise(replies):
        read_all = after.usage.cache_read_input_tokens == prompt(before.usage) - 3
        assert read_all == (cleared(before) == cleared(after))


@pytest.mark.parametrize(
    ("settings", "uses"),
    [
        ({"trigger": tokens(4_000)}, 2),
        ({"trigger": tokens(4_500)}, 0),
        ({"trigger": {"type": "tool_uses", "value": 2}}, 2),
        ({"trigger": {"type": "tool_uses", "value": 3}}, 0),
        ({"trigger": tokens(4_000), "clear_at_least": tokens(2_000)}, 2),
        ({"trigger": tokens(4_000), "clear_at_least": tokens(2_001)}, 0),
        ({"trigger": tokens(4_000), "exclude_tools": ["memory"]}, 1),
    ],
)
def test_the_settings_of_clearing(ask, settings, uses):
    assert cleared(ask(tool_history("memory", "read", "read"), **clearing(**settings))) == uses


def test_counting_shows_what_clearing_inputs_would_free(served):
    history = tool_history("memory", "read", "read")
    freed = [
        count.context_management.original_input_tokens - count.input_tokens
        for inputs in (False, ["read"], True)
        for settings in [clearing(trigger=tokens(3_000), clear_tool_inputs=inputs)]
        for count in [served[0].count_tokens(model="m", messages=history, **settings)]
    ]
    assert freed[0] == 2 * (1000 - PLACEHOLDER)
    assert 50 < freed[1] - freed[0] < 70 and 50 < freed[2] - freed[1] < 70


@pytest.mark.parametrize(
    ("model", "keep", "turns"),
    [
        ("claude-sonnet-4-5", {}, 2),
        ("claude-sonnet-4-6", {}, 0),
        ("claude-sonnet-4-5", {"keep": "all"}, 0),
        ("claude-sonnet-4-6", {"keep": {"type": "thinking_turns", "value": 2}}, 1),
    ],
)
def test_thinking_is_cleared_by_turns(ask, model, keep, turns):
    history = [user("Go")]
    for n in range(3):
        thinking = {"type": "thinking", "thinking": generate(n, 200), "signature": "s"}
        reply = {"role": "assistant", "content": [thinking, {"type": "text", "text": "Done"}]}
        history += [reply, user("More")]
    reply = ask(history, model=model, **edits({"type": "clear_thinking_20251015", **keep}))
    reports = reply.context_management.applied_edits
    found = [(edit.cleared_thinking_turns, edit.cleared_input_tokens) for edit in reports]
    assert found == [(turns, 200 * turns)] * bool(turns)


@pytest.mark.parametrize("stream", [False, True])
def test_each_compaction_is_billed_once_though_the_client_keeps_sending_everything(ask, stream):
    history, replies = [], []
    for turn in range(8):
        history.append(user(generate(turn, 19_996)))
        replies.append(ask(history, stream, **compacting()))
        history.append({"role": "assistant", "content": replies[-1].content})
    compacted = [turn for turn, reply in enumerate(replies) if reply.usage.iterations]
    assert compacted == [2, 5]
    assert compacted == [n for n, r in enumerate(replies) if r.content[0].type == "compaction"]
    usage = replies[2].usage
    summarising, answering = usage.iterations
    assert prompt(summarising) == 1_000 + 3 * 20_000 + 2 * 24 + 3
    assert summarising.cache_read_input_tokens == 1_000 + 2 * 20_000 + 24
    assert summarising.output_tokens == count_tokens(replies[2].content[0].content) == 3_000
    assert prompt(answering) == prompt(usage) == 1_000 + 3_004 + 3
    assert usage.cache_read_input_tokens == 1_000
    assert replies[3].usage.cache_read_input_tokens == 1_000 + 3_004
    billed = read_response(replies[2].to_dict()).usage
    assert (billed.prompt_tokens, billed.output_tokens) == (61_051 + 4_007, 3_020)


def test_a_paused_compaction_ends_the_call_and_a_failed_one_changes_nothing(ask):
    history = [user(generate("long", 60_000))]
    settings = compacting(pause_after_compaction=True)
    paused = ask(history, **settings)
    assert (paused.stop_reason, prompt(paused.usage)) == ("compaction", 0)
    assert [block.type for block in paused.content] == ["compaction"]
    resumed = ask([*history, {"role": "assistant", "content": paused.content}], **settings)
    assert (prompt(resumed.usage), resumed.usage.iterations) == (4_007, None)
    failed = {"role": "assistant", "content": [{"type": "compaction", "content": None}]}
    assert ask([*history, failed, user("More")], **settings).stop_reason == "compaction"


@pytest.mark.parametrize("stream", [False, True])
def test_a_summary_on_demand_must_replace_what_it_summarises(ask, stream):
    history = [user(generate("long", 3_991)), {"role": "assistant", "content": "Done"}]
    reply = ask(history, stream, **ON_DEMAND)
    [block], [billed] = reply.content, reply.usage.iterations
    assert (prompt(reply.usage), reply.usage.output_tokens) == (0, 0)
    assert (prompt(billed), billed.output_tokens) == (5_003, 1_000)
    assert read_response(reply.to_dict()).usage.prompt_tokens == 5_003
    summary = {"role": "assistant", "content": [block]}
    assert prompt(ask([summary, user("More")]).usage) == 1_000 + 1_004 + 5 + 3
    with pytest.raises(anthropic.BadRequestError, match="compaction_block_misplaced"):
        ask([history[0], summary, user("More")])
    block.content += " And more."
    with pytest.raises(anthropic.BadRequestError, match="was changed"):
        ask([summary, user("More")])


def test_a_deferred_tool_costs_nothing_until_it_is_found_and_the_cache_survives(ask):
    late = {**READ, "name": "late", "description": generate("late", 500)}
    tools = [READ, late | {"defer_loading": True}]
    history = tool_history("read")[:2]
    first = ask(history[:1], tools=[READ])
    assert prompt(ask(history[:1], tools=tools).usage) == prompt(first.usage)

    def after(content):
        result = {"type": "tool_result", "tool_use_id": "t0", "content": [content]}
        return ask([*history, user([result])], tools=tools).usage

    found = after({"type": "tool_reference", "tool_name": "late"})
    assert found.cache_read_input_tokens == prompt(first.usage) - 3
    definition = count_tokens(json.dumps([late], separators=(",", ":")))
    assert prompt(found) - prompt(after({"type": "text", "text": "x"})) == definition - 1
    with pytest.raises(anthropic.BadRequestError, match="'absent' not found"):
        after({"type": "tool_reference", "tool_name": "absent"})


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (edits({"type": "clear_everything"}), "unknown edit 'clear_everything'"),
        (clearing(triger=tokens(5)), "unknown key 'triger'"),
        (compacting(trigger=tokens(49_999)), "50000"),
        (compacting() | {"betas": [CLEARING]}, COMPACT),
        (compacting() | ON_DEMAND, "cannot stand beside"),
        (edits({"type": "compact_20260112"}, {"type": "clear_thinking_20251015"}), "come first"),
        ({"tools": [READ | {"defer_loading": True}]}, "All tools have defer_loading"),
        ({"tools": [READ, READ | {"defer_loading": True} | MARK]}, "and cache_control"),
        (compacting() | {"system": generate("long", 80_000)}, "prompt is too long"),
    ],
)
def test_what_anthropic_refuses(ask, fields, words):
    with pytest.raises(anthropic.BadRequestError, match=words):
        ask([user("Hello")], **fields)
