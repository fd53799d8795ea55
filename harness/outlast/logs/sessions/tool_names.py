"""Tells which tool a logged call used, and which MCP server offered that tool.

Each agent joins a server's name to a tool's in its own way, and some reach every MCP tool through
one tool of their own.
"""

import re
from typing import NamedTuple

from outlast.io.read.fields import as_dict, as_str
from outlast.logs.sessions.javascript import tool_calls
from outlast.logs.sessions.transcript import ToolUse

_USUAL_NAME = re.compile(r"mcp__(.+?)__")
# A single underscore may also be part of a server's name, which is then cut short.
_AGENTS_NAMES = {
    "codex": re.compile(r"(?!web__)(.+?)__"),
    "cline": re.compile(r"(.+?)__"),
    "qwen-code": re.compile(r"(.+?)__"),
    "gemini-cli": re.compile(r"(?:mcp_)?(.+?)__|mcp_([^_]+)_"),
    # OpenCode has no prefix, so its own tools with an underscore must be ruled out.
    "opencode": re.compile(
        r"(?!apply_patch$|plan_(?:enter|exit)$|lsp_|(?:list|read)_mcp_resource)([^_]+)_"
    ),
}
# These tools pass a call on. Each has the arguments that name the server and its tool.
_GATEWAYS = {
    "use_mcp_tool": ("server_name", "tool_name"),
    "access_mcp_resource": ("server_name", ""),
    "ReadMcpResourceTool": ("server", ""),
    "read_mcp_resource": ("server", ""),
    "mcp": ("server", "tool"),
}


class NamedTool(NamedTuple):
    """A tool's name, and its MCP server. The agent's own tools have no server."""

    name: str
    server: str = ""


def tool_of(use: ToolUse, log_format: str) -> NamedTool:
    """Returns the tool that a call used. A script that calls only one tool counts as that tool."""
    if use.server:
        is_qualified = use.name.startswith(("mcp__", f"{use.server}-"))
        return NamedTool(use.name if is_qualified else f"mcp__{use.server}__{use.name}", use.server)
    if keys := _GATEWAYS.get(use.name):
        server, name = (as_str(as_dict(use.arguments).get(key)) for key in keys)
        return NamedTool(f"mcp__{server}__{name}" if server and name else use.name, server)
    if use.name == "exec" and isinstance(use.arguments, str):
        names = {name for name, _ in tool_calls(use.arguments)}
        servers = {_server(name) for name in names}
        name = names.pop() if len(names) == 1 else use.name
        return NamedTool(name, servers.pop() if len(servers) == 1 else "")
    return NamedTool(use.name, _server(use.name, log_format))


def _server(name: str, log_format: str = "") -> str:
    found = _USUAL_NAME.match(name) or _AGENTS_NAMES.get(log_format, _USUAL_NAME).match(name)
    return found[found.lastindex or 1] if found else ""
