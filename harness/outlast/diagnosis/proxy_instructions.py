"""Writes the shell commands that point a coding agent at the recording proxy."""

import shlex
from typing import NamedTuple
from urllib.parse import urlsplit

from outlast.llm.prompt.messages import compact_json


class _Vendor(NamedTuple):
    """A model vendor's API address, and its own coding agent."""

    upstream: str
    opencode_name: str
    agent: str


# The keys are the makers that `families.maker` names.
_VENDORS = {
    "anthropic": _Vendor("https://api.anthropic.com/v1", "anthropic", "claude-code"),
    "openai": _Vendor("https://api.openai.com/v1", "openai", "codex"),
    "gemini": _Vendor("https://generativelanguage.googleapis.com", "google", "gemini-cli"),
}
_TITLES = {
    "claude-code": "Claude Code",
    "codex": "Codex",
    "gemini-cli": "Gemini CLI",
    "opencode": "OpenCode",
}
_DEFAULT_PROXY_URL = "http://127.0.0.1:8001/v1"


def agent_launch_commands(base_url: str, upstream: str) -> str:
    """Return the command that starts each agent on `base_url`, if it can speak to `upstream`."""
    vendors_by_host = {urlsplit(vendor.upstream).hostname: vendor for vendor in _VENDORS.values()}
    vendor = vendors_by_host.get(urlsplit(upstream.strip()).hostname)
    commands = _start_commands(base_url, upstream, vendor)
    agents = [vendor.agent, "opencode"] if vendor else list(commands)
    lines = (f"  {_TITLES[agent] + ':':<12} {commands[agent]}" for agent in agents)
    return "\n".join(["Give the agent this base URL, as in:", *lines])


def how_to_record(agent: str, maker: str) -> str:
    """Return two commands: one starts the proxy for a maker, and one starts the agent.

    `agent` is the name of the agent's log format.
    """
    vendor = _VENDORS.get(maker)
    upstream = vendor.upstream if vendor else "ITS_BASE_URL"
    start = _start_commands(_DEFAULT_PROXY_URL, upstream, vendor).get(agent)
    start = start or "# Then start the agent with the base URL that this prints."
    return f"outlast record --upstream {upstream}\n{start}"


def _start_commands(base_url: str, upstream: str, vendor: _Vendor | None) -> dict[str, str]:
    """Return, by agent, the shell command that starts it with the proxy as its base URL."""
    root = base_url.removesuffix("/v1")
    # Claude Code adds /v1 itself, which the proxy takes for the whole of the upstream's address.
    upstream_has_v1 = urlsplit(upstream.strip()).path.rstrip("/").endswith("/v1")
    claude_url = root if upstream_has_v1 else base_url
    name = vendor.opencode_name if vendor else "PROVIDER"
    opencode_url = {"anthropic": f"{claude_url}/v1", "google": f"{root}/v1beta"}.get(name, base_url)
    opencode_config = compact_json({"provider": {name: {"options": {"baseURL": opencode_url}}}})
    codex_config = f'model_providers.o={{name="o",base_url="{base_url}",env_key="OPENAI_API_KEY"}}'
    return {
        # Behind a base URL of another host, Claude Code would send every deferred tool in full.
        "claude-code": f"ANTHROPIC_BASE_URL={claude_url} ENABLE_TOOL_SEARCH=true claude",
        "codex": f"codex -c model_provider=o -c {shlex.quote(codex_config)}",
        "gemini-cli": f"GOOGLE_GEMINI_BASE_URL={root} gemini",
        "opencode": f"OPENCODE_CONFIG_CONTENT={shlex.quote(opencode_config)} opencode",
    }
