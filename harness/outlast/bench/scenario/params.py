"""Fills in a scenario's `params`, before the rest of the scenario is read.

A filled-in scenario is the same as one with the values typed in their places, and so has the same
digest. Braces around any other name are left as they are.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from outlast.bench.scenario.texts import name_fault
from outlast.io.read import limits
from outlast.io.read.yaml_files import Unquoted, YamlDocument

PLACEHOLDER = re.compile(r"\{\{ ?(\w+) ?\}\}")


def _declared_params(document: YamlDocument) -> dict[str, str]:
    """Return the default of each parameter that the scenario declares."""
    declared = document.data.get("params", {})
    if not isinstance(declared, dict):
        raise document.error(["params"], "give each parameter a default, as in {pause: 2m}.")
    defaults: dict[str, str] = {}
    for name, value in declared.items():
        if problem := name_fault(name, "parameter"):
            raise document.error(["params", name], problem)
        if value is None or isinstance(value, dict | list):
            problem = "a parameter needs one value as its default, such as 2m, 300 or 200-400."
            raise document.error(["params", name], problem)
        defaults[name] = value if isinstance(value, str) else Unquoted(value)
    return defaults


def fill_params(document: YamlDocument, values: Mapping[str, str]) -> tuple[YamlDocument, set[str]]:
    """Return a copy of the document with its parameters filled in, and the names that it uses.

    A parameter that is not in `values` takes its default.
    """
    if not (defaults := _declared_params(document)):
        return document, set()
    # A value keeps the kind of its default, so that a number is still one in a tool's arguments.
    chosen = {name: type(default)(values.get(name, default)) for name, default in defaults.items()}
    filler = _Filler(document, chosen)
    data = filler.fill(document.data)
    data["params"] = chosen
    return replace(document, data=data, lines=filler.lines), filler.used


class _Filler:
    """Copies a document's values, and keeps their lines so that an error can still name them."""

    def __init__(self, document: YamlDocument, values: Mapping[str, str]) -> None:
        self.used: set[str] = set()
        self.lines: dict[tuple[int, str | int], int] = {}
        self._document = document
        self._values = values
        self._characters_added = 0

    def fill(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._fill_text(value)
        if not isinstance(value, dict | list):
            return value
        copy = value.copy()
        for key in value if isinstance(value, dict) else range(len(value)):
            copy[key] = self.fill(value[key])
            if line := self._document.lines.get((id(value), key)):
                self.lines[id(copy), key] = line
        return copy

    def _fill_text(self, text: str) -> str:
        if whole := PLACEHOLDER.fullmatch(text):
            return self._value_for(whole)
        return PLACEHOLDER.sub(self._value_for, text) if "{{" in text else text

    def _value_for(self, placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        if name not in self._values:
            return placeholder[0]
        self.used.add(name)
        self._characters_added += len(self._values[name])
        if self._characters_added > limits.DOCUMENT_BYTES:
            limit = f"{limits.DOCUMENT_BYTES // limits.MEGABYTE} MB"
            raise self._document.error(["params", name], f"its uses add over {limit}. Shorten it.")
        return self._values[name]
