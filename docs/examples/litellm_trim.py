import os

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or importing it downloads a price list

from litellm.utils import trim_messages


def arm(messages, max_tokens=96_000):
    """LiteLLM's trim_messages. By itself it aims at 75% of a model's window: this is of 128,000."""
    kept = trim_messages(messages, max_tokens=max_tokens)
    # It can cut between a call and its result, and a provider refuses a result that stands alone.
    asked = {call["id"] for message in kept for call in message.get("tool_calls", ())}
    return [m for m in kept if m["role"] != "tool" or m["tool_call_id"] in asked]
