from pathlib import Path

import click

from outlast.cli.options import PATH, emit, output_options
from outlast.diagnosis.causes.catalogue import Cause
from outlast.errors import CheckFailed, InputError, suggest

_KINDS = {"break": ["break"], "miss": ["miss"], "any": ["break", "miss"]}
_PLURALS = {"breaks": "break", "misses": "miss"}


def _names(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[str]:
    known = {cause.value: [cause.value] for cause in Cause}
    if param.name == "fail_on":
        known |= _KINDS
    names = []
    for word in (word.strip().lower() for text in given for word in text.split(",")):
        if (name := _PLURALS.get(word, word)) not in known:
            raise InputError(f"{param.opts[0]}: unknown cause {word!r}. {suggest(word, known)}")
        names += known[name]
    return names


@click.command("explain")
@click.argument("trace", type=PATH)
@click.option(
    "--provider",
    metavar="P",
    help="Whose cache rule and prices apply.  [default: a run's own, else generic]",
)
@click.option("--keys", is_flag=True, help="Also print each call's chain of prefix hashes.")
@click.option(
    "--fail-on",
    metavar="WHAT",
    multiple=True,
    callback=_names,
    help="Exit with 1 on: break, miss, any, or a cause. Repeat it, or use commas.",
)
@click.option(
    "--allow",
    metavar="CAUSE",
    multiple=True,
    callback=_names,
    help="An intended cause, such as compaction, that --fail-on lets pass.",
)
@output_options("table", "markdown", "json")
def command(
    trace: Path,
    provider: str | None,
    keys: bool,
    fail_on: list[str],
    allow: list[str],
    format_: str,
    output: Path | None,
) -> None:
    """Name and price each cache break and miss.

    TRACE is a recording, a run folder, or JSON Lines of request bodies: Chat Completions,
    Responses or Anthropic Messages, bare or as {"request", "response", "time"}.
    """
    from outlast.diagnosis.display import explanation_blocks, laid_out
    from outlast.diagnosis.explain import explain

    if allow and not fail_on:
        raise click.UsageError("--allow needs --fail-on, such as --fail-on break.")
    explanation = explain(trace, provider, keys=keys)
    emit(laid_out(format_, explanation.as_json, explanation_blocks(explanation)), output)
    if failing := explanation.failing(fail_on, allow):
        causes = ", ".join(dict.fromkeys(finding.cause for finding in failing))
        raise CheckFailed(
            f"--fail-on: {causes}, first at request {failing[0].request} ({len(failing)} in all). "
            "If a cause is intended, name it with --allow."
        )
