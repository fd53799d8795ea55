"""A provider's prompt cache, in software. It sees only wire requests, replies and times."""
