"""The libraries' strategies, as arms. docs/results.md gives the reason for each setting."""

from functools import partial
from unittest.mock import patch

import headroom
import litellm.litellm_core_utils.default_encoding  # its vocabularies spare headroom a download
from agents.extensions import ToolOutputTrimmer
from langchain.agents.middleware import ContextEditingMiddleware, SummarizationMiddleware
from pydantic_ai.capabilities import CompactionThreshold
from pydantic_ai_harness import compaction

import outlast
from outlast.adapters import langchain, openai_agents, pydantic_ai

WINDOW = 128_000
COUNTED_AS = "gpt-4"  # LiteLLM ships this model's tokenizer
_READERS = ("read", "read_file")


def _file_key(call):
    """Two reads are of the same thing if all their arguments are equal."""
    is_read = call.tool_name.lower() in _READERS
    return str(sorted(call.args_as_dict().items())) if is_read else None


def _past_threshold(strategy):
    return pydantic_ai.as_arm(CompactionThreshold(), strategy)


langchain_summary = langchain.as_arm(
    SummarizationMiddleware(langchain.model, trigger=("fraction", 0.8))
)
langchain_clear = langchain.as_arm(ContextEditingMiddleware())

_dedupe = partial(compaction.DeduplicateFileReads, file_key=_file_key)
pydantic_clear = _past_threshold(compaction.ClearToolResults())
pydantic_dedupe = _past_threshold(_dedupe())
pydantic_window = _past_threshold(compaction.SlidingWindowCompaction())
pydantic_summary = _past_threshold(compaction.SummarizingCompaction())
pydantic_in_context = _past_threshold(compaction.InContextCompaction())
pydantic_tiered = _past_threshold(
    compaction.TieredCompaction(
        tiers=[_dedupe(), compaction.ClearToolResults(), compaction.SummarizingCompaction()],
        target_tokens=int(0.8 * 0.85 * WINDOW),
    )
)

agents_trimmer = openai_agents.as_arm(ToolOutputTrimmer())


_sizes = {}
_FRAMING = 3  # tokens that it adds to any list of messages


def _remembered_count(messages, model):
    """LiteLLM's own count, a message at a time. Unaided, trim_messages takes seconds a call."""
    total = _FRAMING
    for message in messages:
        key = tuple(value if isinstance(value, str) else repr(value) for value in message.values())
        if key not in _sizes:
            _sizes[key] = litellm.token_counter(model, messages=[message]) - _FRAMING
        total += _sizes[key]
    return total


@outlast.messages_arm
def litellm_trim(messages):
    """It can cut between a call and its result, which a provider refuses. That is mended here."""
    with patch.object(litellm.utils, "get_token_count", _remembered_count):
        kept = litellm.utils.trim_messages(messages, COUNTED_AS, max_tokens=int(0.75 * WINDOW))
    assert _remembered_count(kept, COUNTED_AS) == litellm.token_counter(COUNTED_AS, messages=kept)
    asked = {call["id"] for message in kept for call in message.get("tool_calls", ())}
    return [m for m in kept if m["role"] != "tool" or m["tool_call_id"] in asked]


@outlast.messages_arm
def litellm_compress(messages):
    """It raises on the null content of a message that only calls tools, so that is made empty."""
    texts = [{**message, "content": message["content"] or ""} for message in messages]
    trigger = int(0.8 * WINDOW)
    return litellm.compress(texts, COUNTED_AS, compression_trigger=trigger)["messages"]


@outlast.messages_arm
def headroom_compress(messages):
    return headroom.compress(messages, model_limit=WINDOW, kompress_model="disabled").messages
