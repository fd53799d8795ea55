"""Extracts the commands and patches from the JavaScript that Codex's `exec` tool runs.

The source is scanned for `tools.NAME` and for string literals. It is never parsed or run.
"""

import re

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`"""
# A comment must follow a space or a statement, as a regular expression may hold // or /* too.
_COMMENT = r"(?<![^\s;])(?://[^\n]*|/\*.*?(?:\*/|\Z))"
_TOKEN = re.compile(
    rf"""{_COMMENT}|tools\.(?P<tool>\w+)"""
    rf"""|(?:["']?(?P<key>cmd|command|workdir)["']?\s*:\s*)?(?P<text>{_STRING})""",
    re.DOTALL,
)
_HEX = r"[\da-fA-F]"
_ESCAPE = re.compile(rf"\\(u{_HEX}{{4}}|x{_HEX}{{2}}|u\{{{_HEX}{{1,5}}\}}|.)", re.DOTALL)
_SIMPLE_ESCAPES = dict(zip("ntrbfv0", "\n\t\r\b\f\v\0", strict=True)) | {"\n": ""}
_PATCH_HEADER_REACH = 100
"""How many characters of a string are searched for the header of a patch."""


def tool_calls(source: str) -> list[tuple[str, dict[str, str]]]:
    """Return the name of each tool called, with its `cmd`, `command`, `workdir` or `patch`."""
    calls: list[tuple[str, dict[str, str]]] = []
    patches = []
    for token in _TOKEN.finditer(source):
        if token["tool"]:
            calls.append((token["tool"], {}))
        elif token["key"] and calls:
            _, arguments = calls[-1]
            arguments.setdefault(token["key"], _string_value(token["text"]))
        elif "*** Begin Patch" in (token["text"] or "")[:_PATCH_HEADER_REACH]:
            patches.append(_string_value(token["text"]))
    # A patch is often put in a variable first, so each apply_patch call is given every patch.
    return [
        (name, {"patch": "\n".join(patches)} if name == "apply_patch" else arguments)
        for name, arguments in calls
    ]


def _string_value(literal: str) -> str:
    """Return the text that a JavaScript string literal stands for."""

    def unescape(escape: re.Match[str]) -> str:
        digits = escape[1][1:].strip("{}")
        return chr(int(digits, 16)) if digits else _SIMPLE_ESCAPES.get(escape[1], escape[1])

    # Going through UTF-16 joins each pair of escaped surrogates into one character.
    utf16 = _ESCAPE.sub(unescape, literal[1:-1]).encode("utf-16", "surrogatepass")
    return utf16.decode("utf-16", "surrogatepass")
