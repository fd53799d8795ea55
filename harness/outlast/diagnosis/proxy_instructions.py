"""How to point an agent at the proxy."""

import shlex
from typing import NamedTuple
from urllib.parse import urlsplit

from outlast.llm.prompt.messages import compact_json


class _Maker(NamedTuple):
    upstream: str
    name: str
    """OpenCode's name for it."""
    agent: str


# By the family of their models.
_MAKERS = {
    "anthropic": _Maker("https://api.anthropic.com/v1", "anthropic", "claude-code"),
    "openai": _Maker("https://api.openai.com/v1", "openai", "codex"),
    "gemini": _Maker("https://generativelanguage.googleapis.com", "google", "gemini-cli"),
}
_TITLES = {
    "claude-code": "Claude Code",
    "codex": "Codex",
    "gemini-cli": "Gemini CLI",
    "opencode": "OpenCode",
}
_USUAL_PROXY = "http://127.0.0.1:8001/v1"


def how_to_point(base_url: str, upstream: str) -> str:
    """The line for each agent that can speak to `upstream`."""
    host = urlsplit(upstream.strip()).hostname
    maker = next((m for m in _MAKERS.values() if urlsplit(m.upstream).hostname == host), None)
    lines = _lines(base_url, upstream, maker)
    agents = (maker.agent, "opencode") if maker else lines
    shown = (f"  {_TITLES[agent] + ':':<12} {lines[agent]}" for agent in agents)
    return "\n".join(["Give the agent this base URL, as in:", *shown])


def how_to_record(agent: str, family: str) -> str:
    """Two commands, for the agent that writes logs of this format and a model of this family."""
    maker = _MAKERS.get(family.partition("-")[0])
    upstream = maker.upstream if maker else "ITS_BASE_URL"
    start = _lines(_USUAL_PROXY, upstream, maker).get(agent)
    start = start or "# Then start the agent with the base URL that this prints."
    return f"outlast record --upstream {upstream}\n{start}"


def _lines(base_url: str, upstream: str, maker: _Maker | None) -> dict[str, str]:
    root = base_url.removesuffix("/v1")
    # Claude Code adds /v1 itself, which the proxy takes for the whole of the upstream's address.
    claude = root if urlsplit(upstream.strip()).path.rstrip("/").endswith("/v1") else base_url
    name = maker.name if maker else "PROVIDER"
    sdk = {"anthropic": f"{claude}/v1", "google": f"{root}/v1beta"}.get(name, base_url)
    opencode = compact_json({"provider": {name: {"options": {"baseURL": sdk}}}})
    codex = f'model_providers.o={{name="o",base_url="{base_url}",env_key="OPENAI_API_KEY"}}'
    return {
        "claude-code": f"ANTHROPIC_BASE_URL={claude} claude",
        "codex": f"codex -c model_provider=o -c {shlex.quote(codex)}",
        "gemini-cli": f"GOOGLE_GEMINI_BASE_URL={root} gemini",
        "opencode": f"OPENCODE_CONFIG_CONTENT={shlex.quote(opencode)} opencode",
    }
