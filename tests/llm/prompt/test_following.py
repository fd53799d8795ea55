"""What goes on from the last request must give just what starting afresh does."""

import hashlib
import random
import sys

import pytest

from outlast.llm.prompt.counting import TokenModel, counter_for
from outlast.llm.prompt.hashes import Hasher
from outlast.llm.prompt.messages import Request, Tools, shared_length
from outlast.llm.prompt.prompt import Prompt, TokenSequence
from outlast.llm.providers.dialect import Dialect, with_marker
from outlast.llm.providers.load import load_provider
from support.mocking import say
from support.playing import play

TOOLS = Tools.of([{"type": "function", "function": {"name": "read"}}])


def requests(seed):
    """They mostly grow, and now and then lose, change or mark a message."""
    chance, messages, tools = random.Random(seed), [say("system", "Rules")], None
    for number in range(120):
        at, luck = chance.randrange(len(messages)), chance.random()
        if luck < 0.04 and len(messages) > 1:
            del messages[at]
        elif luck < 0.08:
            messages[at] = with_marker(messages[at])
        elif luck < 0.1:
            messages.insert(at, say("system", f"Mind {number}"))
        elif luck < 0.12:
            tools = None if tools else TOOLS
        elif luck < 0.13:
            del messages[at + 1 :]
        else:
            messages.append(say(chance.choice(["user", "assistant"]), f"Text {number}"))
        yield Request(tuple(messages), tools)


@pytest.mark.parametrize("seed", range(4))
def test_a_prompt_is_its_segments_one_after_another(seed):
    counter = counter_for(TokenModel(scale=1 + seed / 4))
    prompt, earlier = Prompt(counter), []
    for request in requests(seed):
        tools = [counter.tool_list(request.tools)] if request.tools else []
        segments = [counter.preamble, *tools, *map(counter.message, request.messages)]
        assert prompt.show(request).segments == segments
        assert prompt.marked == [at for at, each in enumerate(segments) if each.marked]
        assert prompt.size == prompt.ends[-1] + 3 == counter.size(request)
        whole = b"".join(each.tokens for each in segments) + counter.opening_of_reply
        earlier.append((prompt.tokens, whole))
    assert all(tokens.part(0, tokens.end) == whole for tokens, whole in earlier)


def test_tokens_end_where_they_end_and_not_with_their_buffer():
    short = TokenSequence.of(b"aaaa")
    long, other = short.then(b"bbbbcccc"), short.then(b"bbbbccdd")
    assert long.buffer is short.buffer
    assert (short.shared_with(other), long.shared_with(other)) == (4, 8)
    assert short.matching(b"aaaabbbb", 0) == 4


@pytest.mark.parametrize("seed", range(4))
def test_the_history_hash_is_that_of_all_its_keys(seed):
    hasher = Hasher()
    for request in requests(seed):
        keys = "".join(each.key for each in request.messages[request.system_length :])
        assert hasher(request).history_hash == hashlib.sha256(keys.encode()).hexdigest()[:24]


@pytest.mark.parametrize("name", ["anthropic", "anthropic-1h", "openai-responses", "deepseek"])
def test_a_dialect_does_not_depend_on_what_it_said_before(name):
    provider = load_provider(name)
    dialect = Dialect(provider, "salt")
    for request in (*requests(1), *requests(2)):
        fresh = Dialect(provider, "salt")
        said, wanted = (
            each.request(request.messages, request.tools, 1) for each in (dialect, fresh)
        )
        assert (said, dialect.fault(said)) == (wanted, fresh.fault(wanted))


@pytest.mark.parametrize("same", [0, 15, 16, 255, 256, 257, 599, 600])
def test_long_prompts_part_where_they_do(same):
    first = tuple(object() for _ in range(600))
    assert shared_length(first, (*first[:same], object(), *first[same + 1 :])) == same
    assert shared_length(first, first[:same]) == shared_length(first[:same], first) == same


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["generic", "anthropic-1h", "deepseek"])
def test_a_call_takes_no_more_steps_in_a_fuller_window(provider):
    def lines_run(turns):
        def count(frame, event, argument):
            nonlocal lines
            lines += 1
            return count

        lines, before = 0, sys.gettrace()
        sys.settrace(count)
        try:
            play("turns:\n- {repeat: 999, user: Go, reply: Done}", provider=provider, turns=turns)
        finally:
            sys.settrace(before)
        return lines

    _, *counts = map(lines_run, (1, 32, 64, 320, 352))
    assert counts[3] - counts[2] < 1.05 * (counts[1] - counts[0])
