"""Turning a scenario's text sources into text: seeded filler, files and {{variables}}."""

import random
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from outlast.bench.context.system import Section, Varies
from outlast.bench.scenario.schema import TextSource
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import compact_json

BUILT_IN_VARIABLES = ("turn", "now", "lane", "copy")

_VARIABLE = re.compile(r"\{\{(\w+)\}\}")
_ARGUMENT_FRAMING = 4  # the tokens that {"input":"…"} adds


class TextGenerator:
    """The texts of one conversation. Seeds depend on order alone, never on the arm."""

    def __init__(
        self,
        seed: str,
        name: str,
        included: Mapping[str, str],
        now: Callable[[], str],
        *,
        templates: bool,
    ) -> None:
        self.chance = random.Random(ascii((seed, name)))
        self.variables: dict[str, Section] = {}
        self._seed = seed
        self._included = included
        self._now = now
        self._templates = templates

    def define(self, name: str, value: object, varies: Varies) -> None:
        self.variables[name] = Section((str(value),), varies, name)

    def text(self, source: TextSource | None, same_as: object = None, version: int = 0) -> str:
        """Generated text is new at each use, unless `same_as` gives it an identity."""
        if source is None:
            return ""
        if source.text is not None:
            return self.fill(source.text)
        if source.tokens is None:
            return self._included[source.file or ""]
        identity = same_as if source.seed is None else source.seed
        seed = self.chance.getrandbits(64) if identity is None else (self._seed, identity)
        low, high = source.tokens
        size = low if low == high else random.Random(ascii(seed)).randint(low, high)
        return generate((seed, version) if version else seed, size)

    def fill(self, template: str) -> str:
        return (
            Section(self.parts(template)).text if self._templates and "{{" in template else template
        )

    def parts(self, template: str) -> tuple[str | Section, ...]:
        if not self._templates:
            return (template,)
        if "{{now}}" in template:
            self.define("now", self._now(), Varies.BY_CALL)
        # Splitting on one group gives text and names in turn.
        pieces = enumerate(_VARIABLE.split(template))
        return tuple(self.variables.get(p, f"{{{{{p}}}}}") if i % 2 else p for i, p in pieces)

    def section(self, source: TextSource, identity: object) -> Section:
        if source.text is not None:
            return Section(self.parts(source.text))
        scope = {None: (), "lane": ("lane",), "copy": ("lane", "copy")}[source.per]
        owners = [self.variables[name] for name in scope if name in self.variables]
        text = self.text(source, (identity, *(owner.text for owner in owners)))
        return Section((text,), owners[-1].varies if owners else Varies.NEVER)

    def arguments(self, given: Any) -> str:
        if isinstance(given, str):
            return self.fill(given)
        if source := generated_arguments(given):
            assert source.tokens is not None
            low, high = (max(0, end - _ARGUMENT_FRAMING) for end in source.tokens)
            text = self.text(source.model_copy(update={"tokens": (low, high)}))
            return compact_json({"input": " ".join(text.split())})
        return compact_json(self._filled(given))

    def bury(self, statements: Sequence[str], text: str, depth: float | None) -> str:
        """Put each statement on a line of its own, inside `text`."""
        for statement in statements:
            at = int(len(text) * (self.chance.uniform(0.2, 0.8) if depth is None else depth))
            at = text.find("\n", at) + 1 or text.find(" ", at) + 1 or len(text)
            head = text[:at] if text[:at].endswith("\n") or not at else f"{text[:at]}\n"
            text = f"{head}{statement}\n{text[at:]}"
        return text

    def _filled(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._filled(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._filled(inner) for inner in value]
        return self.fill(value) if isinstance(value, str) else value


def generated_arguments(given: Any) -> TextSource | None:
    """The text source that `arguments: {tokens: N}` stands for."""
    if not isinstance(given, dict) or set(given) - {"seed"} != {"tokens"}:
        return None
    try:
        return TextSource.model_validate(given)
    except ValueError:
        raise ValueError("`tokens` is no size here. Write a count, or quote the JSON") from None


def line_range(lines: str) -> slice:
    found = re.fullmatch(r"(\d{1,9})(?: ?[-–] ?(\d{1,9}))?", lines.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2] or found[1]):
        raise ValueError(f"{lines!r} is not a range of lines. Write it as 10-80, counting from 1")
    return slice(int(found[1]) - 1, int(found[2] or found[1]))
