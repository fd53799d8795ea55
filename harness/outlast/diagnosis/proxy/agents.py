"""How to point an agent at the proxy."""

import json
import shlex
from urllib.parse import urlsplit

_CLAUDE_CODE, _CODEX, _OPENCODE, _GEMINI_CLI = "Claude Code", "Codex", "OpenCode", "Gemini CLI"
# What to record each with, by the name of its log's format.
UPSTREAMS = {
    "claude-code": "https://api.anthropic.com/v1",
    "codex": "https://api.openai.com/v1",
    "gemini-cli": "https://generativelanguage.googleapis.com",
}
# By a word of the host: OpenCode's name for the provider, and the maker's own agent.
_MAKERS = {
    "anthropic": ("anthropic", _CLAUDE_CODE),
    "openai": ("openai", _CODEX),
    "googleapis": ("google", _GEMINI_CLI),
}


def how_to_point(base_url: str, upstream: str) -> str:
    """The line for each agent that can speak to `upstream`."""
    parts = urlsplit(upstream.strip())
    root = base_url.removesuffix("/v1")
    # Claude Code adds /v1 itself, which the proxy takes for the whole of the upstream's address.
    claude = root if parts.path.rstrip("/").endswith("/v1") else base_url
    words = (parts.hostname or "").split(".")
    provider, own = next((_MAKERS[word] for word in words if word in _MAKERS), ("PROVIDER", None))
    sdk = {"anthropic": f"{claude}/v1", "google": f"{root}/v1beta"}.get(provider, base_url)
    opencode = json.dumps({"provider": {provider: {"options": {"baseURL": sdk}}}}).replace(" ", "")
    codex = f'model_providers.o={{name="o",base_url="{base_url}",env_key="OPENAI_API_KEY"}}'
    lines = {
        _CLAUDE_CODE: f"ANTHROPIC_BASE_URL={claude} claude",
        _CODEX: f"codex -c model_provider=o -c {shlex.quote(codex)}",
        _GEMINI_CLI: f"GOOGLE_GEMINI_BASE_URL={root} gemini",
        _OPENCODE: f"OPENCODE_CONFIG_CONTENT={shlex.quote(opencode)} opencode",
    }
    names = (own, _OPENCODE) if own else lines
    shown = (f"  {name + ':':<12} {lines[name]}" for name in names)
    return "\n".join(["Give the agent this base URL, as in:", *shown])
