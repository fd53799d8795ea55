from outlast import bundled

SERVER_ARMS = ("anthropic-clearing", "anthropic-compaction", "openai-compaction")
CLIENT_ARMS = [name for name in bundled.arms() if name not in SERVER_ARMS]
"""The built-in arms that play on any provider."""
