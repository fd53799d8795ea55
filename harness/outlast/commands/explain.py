"""Defines `outlast explain`, which finds where a prompt cache was lost, and why."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from outlast.commands.common.decorators import Name, command
from outlast.commands.common.flag_types import text
from outlast.commands.common.privacy import is_private
from outlast.errors import CheckFailed, InputError, suggest
from outlast.io.write.result import CommandResult
from outlast.io.write.terminal import log_error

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
    """Find where the prompt cache was lost, why, and what that cost.

        outlast explain session.jsonl
        outlast explain my-recording --fail-on break --allow compaction

    A break is a request that changed what was sent before, and so lost the cache from there on. A
    miss is a loss without such a change, as when the cache expires.

    TRACE is an agent's log, a folder of logs, a recording from `outlast record` or a run folder. If
    you leave it out, logs are found as `outlast spend` finds them.

    TRACE may also be a JSON Lines file of request bodies, for Chat Completions, Responses,
    Anthropic Messages, Gemini or Bedrock Converse. Each line is a bare body, or an object with
    "request", "response" and "time".

    From Python, the trace can also be a list of requests. `fail_on` does not raise: it logs an
    error, and the result says whether it `passed`.
    """
    from outlast.diagnosis.explain import explain as diagnosis
    from outlast.diagnosis.explain.causes.catalogue import Cause
    from outlast.diagnosis.explain.display import explanation_blocks

    known_causes = {cause.value: [cause.value] for cause in Cause}
    fail_on_names = _parse_causes("--fail-on", fail_on, known_causes | _KINDS)
    allowed = _parse_causes("--allow", allow, known_causes)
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


def _parse_causes(flag: str, given: Sequence[str], known: dict[str, list[str]]) -> list[str]:
    """Expand a flag's comma-separated words into the causes and kinds of finding that they name."""
    words = [word.strip().lower() for value in given for word in value.split(",")]
    names = []
    for word in words:
        if (name := _PLURALS.get(word, word)) not in known:
            raise InputError(f"{flag}: unknown cause {word!r}. {suggest(word, known)}")
        names += known[name]
    return names
