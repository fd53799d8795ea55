"""Turns a scenario's text sources into text: seeded filler, included files and {{variables}}."""

import random
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from outlast.bench.context.system import Section, Varies
from outlast.bench.scenario.schema import TextSource
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import compact_json

_BUILT_IN_VARIABLES = ("turn", "now", "lane", "copy")

_VARIABLE = re.compile(r"\{\{(\w+)\}\}")
_ARGUMENT_FRAMING = 4  # Wrapping a text as {"input":"…"} adds this many tokens.
_USUAL_DEPTHS = (0.2, 0.8)


class TextGenerator:
    """Makes the texts of one conversation. Seeds depend on order alone, never on the arm."""

    def __init__(
        self,
        seed: str,
        name: str,
        included: Mapping[str, str],
        now: Callable[[], str],
        *,
        templates: bool,
    ) -> None:
        """With `templates` off, as for a scenario made from a log, braces are plain text."""
        self.rng = random.Random(ascii((seed, name)))
        self.variables: dict[str, Section] = {}
        self._seed = seed
        self._included = included
        self._now = now
        self._templates = templates

    def define(self, name: str, value: object, varies: Varies) -> None:
        """Set the value of the variable {{name}}."""
        self.variables[name] = Section((str(value),), varies, name)

    def text(self, source: TextSource | None, same_as: object = None, version: int = 0) -> str:
        """Return the source's text, or "" if there is no source.

        Generated text is new at each use, unless `same_as` or the source's seed gives it an
        identity. Another `version` of one identity is different text of the same size.
        """
        if source is None:
            return ""
        if source.text is not None:
            return self.fill(source.text)
        if source.tokens is None:
            return self._included[source.file or ""]
        identity = same_as if source.seed is None else source.seed
        seed = self.rng.getrandbits(64) if identity is None else (self._seed, identity)
        low, high = source.tokens
        size = low if low == high else random.Random(ascii(seed)).randint(low, high)
        return generate((seed, version) if version else seed, size)

    def fill(self, template: str) -> str:
        """Return the template with its {{variables}} filled in."""
        if not self._templates or "{{" not in template:
            return template
        return Section(self.parts(template)).text

    def parts(self, template: str) -> tuple[str | Section, ...]:
        """Split a template into text and variables. An unknown variable stays as written."""
        if not self._templates:
            return (template,)
        if "{{now}}" in template:
            self.define("now", self._now(), Varies.BY_CALL)
        # Splitting on one group gives text and names in turn.
        parts: list[str | Section] = []
        for index, piece in enumerate(_VARIABLE.split(template)):
            is_name = index % 2 == 1
            parts.append(self.variables.get(piece, "{{" + piece + "}}") if is_name else piece)
        return tuple(parts)

    def section(self, source: TextSource, identity: object) -> Section:
        """Return a section of the system prompt, which knows how often its text varies."""
        if source.text is not None:
            return Section(self.parts(source.text))
        scope = {None: (), "lane": ("lane",), "copy": ("lane", "copy")}[source.per]
        owners = [self.variables[name] for name in scope if name in self.variables]
        text = self.text(source, (identity, *(owner.text for owner in owners)))
        return Section((text,), owners[-1].varies if owners else Varies.NEVER)

    def arguments(self, arguments: Any) -> str:
        """Return a tool call's arguments as the string that is sent."""
        if isinstance(arguments, str):
            return self.fill(arguments)
        if source := generated_arguments(arguments):
            assert source.tokens is not None
            low, high = (max(0, end - _ARGUMENT_FRAMING) for end in source.tokens)
            text = self.text(source.model_copy(update={"tokens": (low, high)}))
            return compact_json({"input": " ".join(text.split())})
        return compact_json(self._fill_json(arguments))

    def bury(self, statements: Sequence[str], text: str, depth: float | None) -> str:
        """Return `text` with each statement on a line of its own, `depth` of the way into it."""
        for statement in statements:
            share = self.rng.uniform(*_USUAL_DEPTHS) if depth is None else depth
            split = _next_boundary(text, int(len(text) * share))
            head, tail = text[:split], text[split:]
            if head and not head.endswith("\n"):
                head += "\n"
            text = f"{head}{statement}\n{tail}"
        return text

    def _fill_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._fill_json(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._fill_json(inner) for inner in value]
        return self.fill(value) if isinstance(value, str) else value


def name_fault(name: str, kind: str) -> str | None:
    """Return why a variable or a parameter cannot have this name, or None if it can."""
    if name not in _BUILT_IN_VARIABLES and re.fullmatch(r"\w+", name):
        return None
    taken = ", ".join(_BUILT_IN_VARIABLES)
    return f"{name!r} cannot name a {kind}. Use one word other than {taken}."


def generated_arguments(arguments: Any) -> TextSource | None:
    """Return the text source that `arguments: {tokens: N}` stands for, or None for other values."""
    if not isinstance(arguments, dict) or set(arguments) - {"seed"} != {"tokens"}:
        return None
    try:
        return TextSource.model_validate(arguments)
    except ValueError:
        raise ValueError(
            "`tokens` is not a valid size here. Write a count, or quote the JSON"
        ) from None


def line_range(lines: str) -> slice:
    """Return the slice of a file's lines that a range such as "10-80" means."""
    match = re.fullmatch(r"(\d{1,9})(?: ?[-–] ?(\d{1,9}))?", lines.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
        raise ValueError(f"{lines!r} is not a range of lines. Write it as 10-80, counting from 1")
    return slice(int(match[1]) - 1, int(match[2] or match[1]))


def _next_boundary(text: str, start: int) -> int:
    """Return the index after the next line break, or else the next space, or else the end."""
    for separator in ("\n", " "):
        index = text.find(separator, start)
        if index >= 0:
            return index + 1
    return len(text)
