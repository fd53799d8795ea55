import os

os.environ["HEADROOM_OFFLINE"] = "1"  # no telemetry, and no downloads of its own
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

# This points tiktoken at the vocabularies that LiteLLM ships, or headroom would download one.
import litellm.litellm_core_utils.default_encoding  # noqa: F401
from headroom import compress


def arm(messages, model_limit=128_000):
    """headroom's compress, without the text model that it would download."""
    return compress(messages, model_limit=model_limit, kompress_model="disabled").messages
