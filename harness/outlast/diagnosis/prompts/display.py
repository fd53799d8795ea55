"""Presents a survey of prompts as tables and sentences."""

from collections.abc import Iterator

from outlast.diagnosis.explain.display import visible
from outlast.diagnosis.prompts.survey import LONG_PATH, Fix, PromptSurvey
from outlast.io.write.document import BLANK, Block, Lines, Table
from outlast.io.write.formatting import fine_percent, plural, whole

_LONGEST_NAME = 60


def survey_blocks(survey: PromptSurvey) -> Iterator[Block]:
    """Yield the report: the groups, a summary, what varies between copies, and the fixes."""
    rows = [
        [
            group.name[:_LONGEST_NAME],
            *map(whole, (group.copies, group.bytes, group.prefix_bytes)),
            fine_percent(group.shared_prefix_bytes / group.bytes),
            whole(group.differing_bytes),
        ]
        for group in survey.groups
    ]
    yield Table(["group", "copies", "bytes", "shared prefix", "share", "differing bytes"], rows)
    yield Lines(list(_summary(survey)))
    for variation in survey.varies:
        headline = (
            f"Varies between copies: {variation.kind}, in {plural(variation.places, 'place')}"
        )
        examples = (f"  {visible(text) or '(nothing)'}" for text in variation.example)
        yield Lines([f"{headline} ({plural(variation.bytes, 'byte')}). For example:", *examples])
    as_written = Fix(
        fix="",
        description="as written, launched together",
        bytes=survey.bytes,
        shared_prefix_bytes=survey.shared_prefix_bytes,
        common_prefix_bytes=survey.common_prefix_bytes,
        uncached_bytes=survey.uncached_bytes,
        saved_bytes=0,
    )
    yield Table(
        ["fix", "bytes", "shared prefix", "common prefix", "uncached bytes", "saved bytes"],
        [_fix_row(fix) for fix in (as_written, *survey.fixes, survey.all_fixes)],
        notes=[
            "Each fix was applied to the prompts. A, B and C are each measured with D in place, "
            "and against D alone. Uncached bytes assume a cache that reads any shared prefix."
        ],
    )


def _summary(survey: PromptSurvey) -> Iterator[str]:
    shared = fine_percent(survey.shared_prefix_bytes / survey.bytes)
    yield (
        f"{plural(survey.prompts, 'prompt')} in {plural(len(survey.groups), 'group')}: "
        f"{whole(survey.bytes)} bytes, of which {whole(survey.shared_prefix_bytes)} "
        f"({shared}) lie in a prefix that copies share."
    )
    if len(survey.groups) == survey.prompts:
        yield "No prompt has a copy. If some do, try --by folder or --by name."
    yield (
        f"Common to all: a prefix of {plural(survey.common_prefix_bytes, 'byte')}, and "
        f"{plural(survey.common_lines, 'line')} "
        f"({fine_percent(survey.common_line_bytes * survey.prompts / survey.bytes)} of the text)."
    )
    yield (
        f"Paths of {LONG_PATH} characters or more: {whole(survey.long_paths)} "
        f"({fine_percent(survey.long_path_bytes / survey.bytes)} of the text)."
    )


def _fix_row(fix: Fix) -> list[str]:
    return [
        f"{fix.fix}: {fix.description}" if fix.fix else fix.description,
        whole(fix.bytes),
        fine_percent(fix.shared_prefix_bytes / fix.bytes),
        whole(fix.common_prefix_bytes),
        whole(fix.uncached_bytes),
        whole(fix.saved_bytes) if fix.fix else BLANK,
    ]
