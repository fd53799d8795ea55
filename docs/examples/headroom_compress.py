import os

os.environ["HEADROOM_OFFLINE"] = "1"  # no telemetry, and no downloads

from headroom import compress


def arm(messages, model="gpt-4", model_limit=128_000):
    """headroom's compress, without the text model that it would download."""
    return compress(messages, model, model_limit, kompress_model="disabled").messages
