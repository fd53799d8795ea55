import os

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or importing it downloads a price list

from litellm.utils import trim_messages


def arm(messages, max_tokens=96_000):
    """LiteLLM's trim_messages. By itself it aims at 75% of a model's window: this is of 128,000."""
    return trim_messages(messages, max_tokens=max_tokens)
