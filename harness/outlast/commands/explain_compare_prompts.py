"""Defines the `explain`, `compare` and `prompts` commands, which show why a cache broke."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from outlast.commands.decorators import Name, command
from outlast.commands.flags import text
from outlast.commands.privacy import is_private
from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.errors import CheckFailed, InputError, suggest
from outlast.io.write.result import CommandResult
from outlast.io.write.terminal import log_error, note

_CAUSES = {cause.value: [cause.value] for cause in Cause}
_KINDS = {"break": ["break"], "miss": ["miss"], "warning": ["warning"], "any": ["break", "miss"]}
_PLURALS = {"breaks": "break", "misses": "miss", "warnings": "warning"}


@command
def explain(
    trace: Name | Iterable[Mapping[str, Any]] | None = None,
    *,
    provider: Name | None = None,
    model: str | None = None,
    prices: Name | None = None,
    all: bool = False,
    keys: bool = False,
    fail_on: str | Sequence[str] = (),
    allow: str | Sequence[str] = (),
) -> CommandResult:
    """Name and price each cache break and miss.

    The trace is an agent's log or a folder of logs, a recording, a run folder, or JSON Lines of
    request bodies: Chat Completions, Responses, Anthropic Messages, Gemini or Bedrock Converse,
    bare or as {"request", "response", "time"}. With none, it finds logs as `spend` does.

    From Python, the trace can also be a list of requests. `fail_on` does not raise: it logs an
    error, and the result says whether it `passed`.
    """
    from outlast.diagnosis.explain import explain as diagnosis
    from outlast.diagnosis.explain.display import explanation_blocks

    fail_on_names = _parse_causes("--fail-on", fail_on, _CAUSES | _KINDS)
    allowed = _parse_causes("--allow", allow, _CAUSES)
    if allowed and not fail_on_names:
        raise InputError("--allow needs --fail-on, such as --fail-on break.")
    profile = text(provider) if provider else None
    rates = Path(prices) if prices else None
    explanation = diagnosis.explain(trace, profile, model=model, prices=rates, keys=keys)
    failures = explanation.failing(fail_on_names, allowed)

    def data() -> dict[str, Any]:
        return explanation.as_json() | ({"passed": not failures} if fail_on_names else {})

    def html() -> str:
        from outlast.diagnosis.explain.page import explanation_page

        return explanation_page(explanation, every=all)

    def finish() -> int:
        if failures:
            causes = ", ".join(dict.fromkeys(finding.cause for finding in failures))
            log_error(
                f"--fail-on: {causes}, first at request {failures[0].request + 1} "
                f"({len(failures)} in all). If a cause is intended, name it with --allow."
            )
        return CheckFailed.exit_code if failures else 0

    return CommandResult(
        data,
        lambda: explanation_blocks(explanation, every=all),
        {"html": html},
        finish=finish,
        private=is_private(trace),
    )


@command
def compare(*, cold_run: Name, warm_run: Name, arm: str | None = None) -> CommandResult:
    """Compare a cold run with a warm one.

    Each is a JSON summary with token counts and hashes, a run folder, a recording or a trace.
    Where both hold requests, the first real difference is shown too.
    """
    from outlast.diagnosis import compare as diagnosis
    from outlast.diagnosis.compare import comparison_blocks

    comparison = diagnosis.compare(Path(cold_run), Path(warm_run), arm)
    return CommandResult(
        comparison.as_json,
        lambda: comparison_blocks(comparison),
        private=is_private(cold_run, warm_run),
    )


@command
def prompts(
    folder: Name,
    *,
    by: Literal["heading", "folder", "name"] = "heading",
    arm: str | None = None,
    out: Name | None = None,
) -> CommandResult:
    """Measure the prefixes that rendered prompts share.

    The folder holds one prompt to a file. It can also be a run folder, whose prompts are the first
    request of each conversation.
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


def _parse_causes(flag: str, given: Sequence[str], known: dict[str, list[str]]) -> list[str]:
    """Expand a flag's comma-separated words into the causes and kinds of finding that they name."""
    words = [word.strip().lower() for value in given for word in value.split(",")]
    names = []
    for word in words:
        if (name := _PLURALS.get(word, word)) not in known:
            raise InputError(f"{flag}: unknown cause {word!r}. {suggest(word, known)}")
        names += known[name]
    return names
