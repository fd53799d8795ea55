"""Fills in the {{placeholders}} of a program file."""

import re
from collections.abc import Mapping
from typing import Any

PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d][\w-]*)\s*\}\}")


def fill(template: str, values: Mapping[str, object]) -> str:
    """Return the text with each {{name}} replaced by its value. An unset value is empty."""

    def text_of(match: re.Match[str]) -> str:
        value = values[match[1]]
        if isinstance(value, bool):
            return str(value).lower()
        return "" if value is None else str(value)

    return PLACEHOLDER.sub(text_of, template)


def fill_data(data: Any, values: Mapping[str, object]) -> Any:
    """Return JSON data with its placeholders filled in.

    A text that is one placeholder takes that value's type. If the value is unset, its key is left
    out, so that the program uses its own default.
    """
    if isinstance(data, list):
        return [fill_data(inner, values) for inner in data]
    if isinstance(data, dict):
        filled = ((key, inner, fill_data(inner, values)) for key, inner in data.items())
        return {
            fill(key, values): value
            for key, template, value in filled
            if value is not None or template is None
        }
    if not isinstance(data, str):
        return data
    whole = PLACEHOLDER.fullmatch(data)
    return values[whole[1]] if whole else fill(data, values)
