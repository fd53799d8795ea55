"""The commands and patches inside the JavaScript that Codex's `exec` tool runs."""

import re

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`"""
_PIECE = re.compile(
    rf"""tools\.(?P<tool>\w+)|(?:["']?(?P<key>cmd|command|workdir)["']?\s*:\s*)?(?P<text>{_STRING})""",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[\da-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}


def tool_calls(source: str) -> list[tuple[str, dict[str, str]]]:
    """Each tool that it calls, with the texts given as `cmd`, `workdir` or a `patch`."""
    calls: list[tuple[str, dict[str, str]]] = []
    patches = []
    for piece in _PIECE.finditer(source):
        if piece["tool"]:
            calls.append((piece["tool"], {}))
        elif piece["key"] and calls:
            calls[-1][1].setdefault(piece["key"], _unquoted(piece["text"]))
        elif "*** Begin Patch" in piece["text"][:100]:
            patches.append(_unquoted(piece["text"]))
    # A patch is often put in a variable first.
    return [
        (name, {"patch": "\n".join(patches)} if name == "apply_patch" else given)
        for name, given in calls
    ]


def _unquoted(literal: str) -> str:
    def character(found: re.Match[str]) -> str:
        return chr(int(found[1][1:], 16)) if found[1][1:] else _ESCAPED.get(found[1], found[1])

    return _ESCAPE.sub(character, literal[1:-1])
