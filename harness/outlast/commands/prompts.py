"""Defines `outlast prompts`, which measures how long a prefix some prompts share."""

from pathlib import Path
from typing import Literal

from outlast.commands.common.decorators import Name, command
from outlast.commands.common.privacy import is_private
from outlast.io.write.result import CommandResult
from outlast.io.write.terminal import note


@command
def prompts(
    folder: Name,
    *,
    by: Literal["heading", "folder", "name"] = "heading",
    arm: str | None = None,
    out: Name | None = None,
) -> CommandResult:
    """Measure how long a prefix your prompts share, and so can cache.

        outlast prompts rendered-prompts/

    FOLDER holds one prompt in each file, as it would be sent. It can also be a run folder, and then
    the prompts are the first request of each conversation.
    """
    from outlast.diagnosis.prompts.display import survey_blocks
    from outlast.diagnosis.prompts.sources import read_prompts, save_prompts
    from outlast.diagnosis.prompts.survey import survey

    texts = read_prompts(Path(folder), arm)
    if out is not None:
        save_prompts(texts, Path(out))
        note(f"Saved the prompts in {out}.")
    prefix_survey = survey(texts, by)
    return CommandResult(
        prefix_survey.as_json, lambda: survey_blocks(prefix_survey), private=is_private(folder)
    )
