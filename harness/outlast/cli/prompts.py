from pathlib import Path

import click

from outlast.cli.options import PATH, emit, output_options
from outlast.display.terminal import note


@click.command("prompts")
@click.argument("folder", metavar="DIR", type=PATH)
@click.option(
    "--group-by",
    type=click.Choice(["heading", "folder", "name"]),
    default="heading",
    show_default=True,
    help="What copies have in common: the first heading, their folder, or their file's name "
    "without its last number.",
)
@click.option("--arm", metavar="A", help="Which arm of a run folder.  [default: the first]")
@click.option("--save", type=PATH, metavar="DIR", help="Also write the prompts to this new folder.")
@output_options("table", "markdown", "json")
def command(
    folder: Path,
    group_by: str,
    arm: str | None,
    save: Path | None,
    format_: str,
    output: Path | None,
) -> None:
    """Measure the prefixes that rendered prompts share.

    DIR holds one prompt to a file. It can also be a run folder, whose prompts are the first
    request of each conversation.
    """
    from outlast.diagnosis.display import laid_out
    from outlast.diagnosis.prompts.display import survey_blocks
    from outlast.diagnosis.prompts.sources import read_prompts, save_prompts
    from outlast.diagnosis.prompts.survey import survey

    prompts = read_prompts(folder, arm)
    if save:
        save_prompts(prompts, save)
        note(f"Saved the prompts in {save}.")
    found = survey(prompts, group_by)
    emit(laid_out(format_, found.as_json, survey_blocks(found)), output)
