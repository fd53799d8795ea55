"""The figures for a set of prompts. The fields are the keys of the JSON."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from outlast.diagnosis.prompts import fixes
from outlast.diagnosis.prompts.sources import Prompts, encoded, group_names
from outlast.diagnosis.prompts.variation import VaryingSpan, common_lines, shared_prefix, spots

FORMAT = 1
LONG_PATH = 40
"""Characters."""
_REWRITES = {
    "A": ("name the paths indirectly", fixes.name_paths),
    "B": ("put invariant text first", fixes.invariant_first),
    "C": ("move what varies to the end", fixes.varying_last),
}


@dataclass(frozen=True)
class Variation:
    kind: str
    places: int
    bytes: int
    example: tuple[str, str]


@dataclass(frozen=True)
class PromptGroup:
    name: str
    files: list[str]
    copies: int
    bytes: int
    shared_prefix_bytes: int
    """The prefix that its copies share, counted once for each copy."""
    prefix_bytes: int
    """The same, counted once."""
    differing_bytes: int
    """Within one copy."""
    varies: list[Variation]


@dataclass(frozen=True)
class Fix:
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
    prompts: int
    bytes: int
    shared_prefix_bytes: int
    common_prefix_bytes: int
    common_lines: int
    common_line_bytes: int
    """Within one prompt."""
    long_paths: int
    long_path_bytes: int
    uncached_bytes: int
    """What the provider has to read if the copies of a prompt are launched together."""
    varies: list[Variation]
    groups: list[PromptGroup]
    fixes: list[Fix]
    """A to C, each against D alone. D is against launching together."""
    all_fixes: Fix

    def as_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}


def survey(prompts: Prompts, group_by: str = "heading") -> PromptSurvey:
    names = group_names(prompts, group_by)
    texts = [[prompts[name] for name in files] for files in names.values()]
    found = [list(spots(copies)) for copies in texts]
    together = fixes.read_when_launched_together(_encoded(texts))
    warm_up = _measured("D", "let one copy warm the cache", texts, together)
    alone, rewritten = [], texts
    for letter, (description, rewrite) in _REWRITES.items():
        alone.append(_measured(letter, description, rewrite(texts), warm_up.uncached_bytes))
        rewritten = rewrite(rewritten)
    common = common_lines(list(prompts.values())).elements() if len(prompts) > 1 else ()
    lines = [line for line in common if line.strip()]
    paths = [
        p for text in prompts.values() for p in fixes.PATH.findall(text) if len(p) >= LONG_PATH
    ]
    return PromptSurvey(
        prompts=len(prompts),
        bytes=warm_up.bytes,
        shared_prefix_bytes=warm_up.shared_prefix_bytes,
        common_prefix_bytes=warm_up.common_prefix_bytes,
        common_lines=len(lines),
        common_line_bytes=len(encoded("".join(lines))),
        long_paths=len(paths),
        long_path_bytes=len(encoded("".join(paths))),
        uncached_bytes=together,
        varies=_variations(spot for group in found for spot in group),
        groups=list(map(_group, names, names.values(), _encoded(texts), found)),
        fixes=[*alone, warm_up],
        all_fixes=_measured("A-D", "all four", rewritten, together),
    )


def _group(
    name: str, files: list[str], copies: list[bytes], found: list[VaryingSpan]
) -> PromptGroup:
    prefix, size = shared_prefix(copies), sum(map(len, copies))
    differing = sum(spot.bytes for spot in found)
    shared = prefix * len(copies)
    return PromptGroup(
        name, files, len(copies), size, shared, prefix, differing, _variations(found)
    )


def _variations(found: Iterable[VaryingSpan]) -> list[Variation]:
    kinds = defaultdict(list)
    for spot in found:
        kinds[spot.kind].append(spot)
    totals = (
        Variation(kind, len(alike), sum(spot.bytes for spot in alike), alike[0].example)
        for kind, alike in kinds.items()
    )
    return sorted(totals, key=lambda variation: -variation.places)


def _measured(letter: str, description: str, texts: fixes.Groups, baseline: int) -> Fix:
    groups = _encoded(texts)
    everything = [text for copies in groups for text in copies]
    shared = sum(shared_prefix(copies) * len(copies) for copies in groups)
    size, common = sum(map(len, everything)), shared_prefix(everything)
    uncached = fixes.read_after_warm_up(groups)
    return Fix(letter, description, size, shared, common, uncached, baseline - uncached)


def _encoded(texts: fixes.Groups) -> list[list[bytes]]:
    return [list(map(encoded, copies)) for copies in texts]
