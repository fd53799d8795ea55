"""The commands and patches inside the JavaScript that Codex's `exec` tool runs."""

import re

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`"""
# Only after a space or a statement, as a regular expression may hold these characters too.
_COMMENT = r"(?<![^\s;])(?://[^\n]*|/\*.*?(?:\*/|\Z))"
_PIECE = re.compile(
    rf"""{_COMMENT}|tools\.(?P<tool>\w+)"""
    rf"""|(?:["']?(?P<key>cmd|command|workdir)["']?\s*:\s*)?(?P<text>{_STRING})""",
    re.DOTALL,
)
_HEX = r"[\da-fA-F]"
_ESCAPE = re.compile(rf"\\(u{_HEX}{{4}}|x{_HEX}{{2}}|u\{{{_HEX}{{1,5}}\}}|.)", re.DOTALL)
_ESCAPED = dict(zip("ntrbfv0", "\n\t\r\b\f\v\0", strict=True)) | {"\n": ""}


def tool_calls(source: str) -> list[tuple[str, dict[str, str]]]:
    """Each tool that it calls, with the texts given as `cmd`, `workdir` or a `patch`."""
    calls: list[tuple[str, dict[str, str]]] = []
    patches = []
    for piece in _PIECE.finditer(source):
        if piece["tool"]:
            calls.append((piece["tool"], {}))
        elif piece["key"] and calls:
            calls[-1][1].setdefault(piece["key"], _unquoted(piece["text"]))
        elif "*** Begin Patch" in (piece["text"] or "")[:100]:
            patches.append(_unquoted(piece["text"]))
    # A patch is often put in a variable first.
    return [
        (name, {"patch": "\n".join(patches)} if name == "apply_patch" else given)
        for name, given in calls
    ]


def _unquoted(literal: str) -> str:
    def character(found: re.Match[str]) -> str:
        digits = found[1][1:].strip("{}")
        return chr(int(digits, 16)) if digits else _ESCAPED.get(found[1], found[1])

    halves = _ESCAPE.sub(character, literal[1:-1]).encode("utf-16", "surrogatepass")
    return halves.decode("utf-16", "surrogatepass")
