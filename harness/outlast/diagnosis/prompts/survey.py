"""Measures what a set of prompts shares, what varies, and what each fix would save.

The fields of the classes here are the keys of the JSON. A shared prefix is shared by the copies in
one group, and the common prefix by all prompts.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from outlast.diagnosis.prompts import fixes
from outlast.diagnosis.prompts.sources import Prompts, encoded, group_names
from outlast.diagnosis.prompts.variation import (
    VaryingSpan,
    common_lines,
    shared_prefix,
    varying_spans,
)

FORMAT = 1
LONG_PATH = 40
"""The number of characters from which a path counts as long."""
_REWRITES = {
    "A": ("name the paths indirectly", fixes.name_paths),
    "B": ("put invariant text first", fixes.invariant_first),
    "C": ("move what varies to the end", fixes.varying_last),
}


@dataclass(frozen=True)
class Variation:
    """The places where copies differ in one kind of value, such as a path or a clock."""

    kind: str
    places: int
    bytes: int
    example: tuple[str, str]


@dataclass(frozen=True)
class PromptGroup:
    """The figures for the copies of one prompt."""

    name: str
    files: list[str]
    copies: int
    bytes: int
    shared_prefix_bytes: int
    """The prefix that its copies share, counted once for each copy."""
    prefix_bytes: int
    """The length of that shared prefix, counted once."""
    differing_bytes: int
    """The bytes that vary between copies, counted in one copy."""
    varies: list[Variation]


@dataclass(frozen=True)
class Fix:
    """The figures for the prompts once a fix is applied. `fix` is the fix's letter."""

    fix: str
    description: str
    bytes: int
    shared_prefix_bytes: int
    common_prefix_bytes: int
    uncached_bytes: int
    """What the provider still has to read, with warm-up."""
    saved_bytes: int


@dataclass(frozen=True)
class PromptSurvey:
    """The figures for all the prompts, which are the result of `outlast prompts`."""

    prompts: int
    bytes: int
    shared_prefix_bytes: int
    common_prefix_bytes: int
    common_lines: int
    common_line_bytes: int
    """The size of the lines that all prompts hold, counted in one prompt."""
    long_paths: int
    long_path_bytes: int
    uncached_bytes: int
    """What the provider has to read if the copies of a prompt are launched together."""
    varies: list[Variation]
    groups: list[PromptGroup]
    fixes: list[Fix]
    """Fixes A to D. A to C save against D alone, and D saves against launching together."""
    all_fixes: Fix

    def as_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}


def survey(prompts: Prompts, group_by: str = "heading") -> PromptSurvey:
    """Group the prompts, and measure them as written, under each fix, and under all fixes."""
    files_by_group = group_names(prompts, group_by)
    texts = [[prompts[name] for name in files] for files in files_by_group.values()]
    spans_by_group = [list(varying_spans(copies)) for copies in texts]
    groups = [
        _measure_group(name, files, copies, spans)
        for (name, files), copies, spans in zip(
            files_by_group.items(), _encode_groups(texts), spans_by_group, strict=True
        )
    ]

    uncached_as_written = fixes.read_when_launched_together(_encode_groups(texts))
    warm_up = _measure_fix("D", "let one copy warm the cache", texts, uncached_as_written)
    single_fixes = []
    fully_rewritten = texts
    for letter, (description, rewrite) in _REWRITES.items():
        single_fixes.append(
            _measure_fix(letter, description, rewrite(texts), warm_up.uncached_bytes)
        )
        fully_rewritten = rewrite(fully_rewritten)

    common = common_lines(list(prompts.values())).elements() if len(prompts) > 1 else ()
    nonblank_common = [line for line in common if line.strip()]
    paths = (path for text in prompts.values() for path in fixes.PATH.findall(text))
    long_paths = [path for path in paths if len(path) >= LONG_PATH]
    return PromptSurvey(
        prompts=len(prompts),
        bytes=warm_up.bytes,
        shared_prefix_bytes=warm_up.shared_prefix_bytes,
        common_prefix_bytes=warm_up.common_prefix_bytes,
        common_lines=len(nonblank_common),
        common_line_bytes=len(encoded("".join(nonblank_common))),
        long_paths=len(long_paths),
        long_path_bytes=len(encoded("".join(long_paths))),
        uncached_bytes=uncached_as_written,
        varies=_variations(span for spans in spans_by_group for span in spans),
        groups=groups,
        fixes=[*single_fixes, warm_up],
        all_fixes=_measure_fix("A-D", "all four", fully_rewritten, uncached_as_written),
    )


def _measure_group(
    name: str, files: list[str], copies: list[bytes], spans: list[VaryingSpan]
) -> PromptGroup:
    prefix_bytes = shared_prefix(copies)
    return PromptGroup(
        name=name,
        files=files,
        copies=len(copies),
        bytes=sum(map(len, copies)),
        shared_prefix_bytes=prefix_bytes * len(copies),
        prefix_bytes=prefix_bytes,
        differing_bytes=sum(span.bytes for span in spans),
        varies=_variations(spans),
    )


def _variations(spans: Iterable[VaryingSpan]) -> list[Variation]:
    """Return the spans totalled by kind, the most frequent kind first."""
    spans_by_kind = defaultdict(list)
    for span in spans:
        spans_by_kind[span.kind].append(span)
    totals = (
        Variation(kind, len(alike), sum(span.bytes for span in alike), alike[0].example)
        for kind, alike in spans_by_kind.items()
    )
    return sorted(totals, key=lambda variation: -variation.places)


def _measure_fix(letter: str, description: str, texts: fixes.Groups, uncached_before: int) -> Fix:
    """Return the figures for `texts` with a warm cache, and the saving on `uncached_before`."""
    groups = _encode_groups(texts)
    everything = [text for copies in groups for text in copies]
    uncached = fixes.read_after_warm_up(groups)
    return Fix(
        fix=letter,
        description=description,
        bytes=sum(map(len, everything)),
        shared_prefix_bytes=sum(shared_prefix(copies) * len(copies) for copies in groups),
        common_prefix_bytes=shared_prefix(everything),
        uncached_bytes=uncached,
        saved_bytes=uncached_before - uncached,
    )


def _encode_groups(texts: fixes.Groups) -> list[list[bytes]]:
    return [list(map(encoded, copies)) for copies in texts]
