"""Plans a trial in which the server edits the history, and says what is assumed of that.

An arm's edits become part of the trial's profile, so from here on they are handled like those
that a profile's own `body` asks for.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from outlast.bench.plugins.arm_settings import size_in_tokens
from outlast.bench.plugins.arm_spec import ArmSpec
from outlast.bench.plugins.built_in.server_arm import ServerArm
from outlast.errors import InputError
from outlast.io.read.fields import Record, at, objects
from outlast.llm.providers.assumptions import EditAssumptions
from outlast.llm.providers.edit_settings import (
    ANTHROPIC_EDITS,
    ClearThinking,
    ClearToolUses,
    CompactAtThreshold,
    CompactAtTrigger,
    CompactOnDemand,
    Edit,
    InvalidEdit,
    Truncate,
    UnknownEdit,
    asks_for_middle_out,
    read_edits,
)
from outlast.llm.providers.families import family
from outlast.llm.providers.profile import Provider

_MAKERS = {"anthropic": "Anthropic", "responses": "OpenAI"}
_WHERE_OFFERED = {
    "anthropic": "Claude on Anthropic's Messages API, as with --provider anthropic",
    "responses": "OpenAI's Responses API, as with --provider openai-responses",
}
_NO_TOOL_USES = (
    "This scenario pastes results into the user's messages (`tool_style: inline`), so the server "
    "finds no tool uses to clear."
)
_THINKING_IS_TEXT = (
    "Scripted reasoning has no signature, so a live run sends it as text, and the server cannot "
    "clear it. Simulate the run to see what clearing thinking would save."
)


def with_server_edits(
    provider: Provider, arm: ArmSpec, limit: int, *, live: bool, is_logs_own: bool
) -> Provider:
    """Return the profile with the arm's edits in its body, or refuse edits that cannot be played.

    `is_logs_own` says that a log is replayed on the model that it recorded, whose API is unknown.
    """
    _check_profile(provider, live=live)
    for part in arm.parts:
        if not part.edits_at_server:
            continue
        with part.loading():
            server_arm = part.create()
        assert isinstance(server_arm, ServerArm)
        if not _offers(provider, server_arm.api, ignores_api=is_logs_own):
            raise InputError(
                f"--arm {arm.name}: {provider.model or 'the model'} on the provider "
                f"{provider.name} lacks this feature. It needs {_WHERE_OFFERED[server_arm.api]}."
            )
        edits = server_arm.edits(partial(size_in_tokens, window=limit))
        try:
            read_edits(_with_edits({}, server_arm.api, edits))
        except InvalidEdit as invalid:
            raise InputError(f"--arm {arm.name}: the API would refuse {invalid}") from None
        body = _with_edits(provider.body, server_arm.api, edits)
        assumptions = provider.assumptions.model_copy(update=server_arm.assumptions())
        provider = provider.model_copy(update={"body": body, "assumptions": assumptions})
    return provider


def with_edits_of(chosen: Provider, logged: Provider, arm: ArmSpec) -> Provider:
    """Return a logged model's profile with all that the chosen provider says of editing."""
    asks = chosen.edits_context or asks_for_middle_out(chosen.body)
    if not (asks or any(part.edits_at_server for part in arm.parts)):
        return logged
    taken = {"api": chosen.api, "body": chosen.body, "assumptions": chosen.assumptions}
    return logged.model_copy(update=taken)


def modelled_edits(provider: Provider, *, live: bool) -> tuple[Edit, ...]:
    """Return the edits to predict. There are none if a live profile asks for an unknown one."""
    with suppress(InvalidEdit):
        edits = read_edits(provider.body)
        return tuple(edit for edit in edits if not (live and isinstance(edit, ClearThinking)))
    return ()


def notes_on_edits(provider: Provider, limit: int, *, live: bool, inline: bool) -> Iterator[str]:
    """Yield what a reader must know of the model behind the figures of a server's edits."""
    edits = modelled_edits(provider, live=live)
    if edits != modelled_edits(provider, live=False):
        yield _THINKING_IS_TEXT
    if not edits:
        return
    assumed = [text for edit in edits for text in _assumed_of(edit, provider.assumptions)]
    subject = "The prediction and the audit are" if live else "The server's edits are"
    maker = _MAKERS[edits[0].api]
    yield f"{subject} modelled from {maker}'s documentation, assuming that {'; '.join(assumed)}."
    if inline and any(isinstance(edit, ClearToolUses) for edit in edits):
        yield _NO_TOOL_USES
    if too_high := [size for size in map(_trigger_of, edits) if size >= limit]:
        yield (
            f"A trigger of {too_high[0]:,} tokens cannot fire in a window of {limit:,}. "
            "Lower it, or raise --context-limit."
        )


def _check_profile(provider: Provider, *, live: bool) -> None:
    """Refuse a `body` with edits that are invalid, or that a simulation would have to ignore."""
    place = f"the provider {provider.name}: body"
    cannot = "A simulation cannot ignore an edit. Remove it, or run live."
    try:
        edits = read_edits(provider.body)
    except UnknownEdit as unknown:
        if live:
            return
        raise InputError(f"{place}.{unknown} {cannot}") from None
    except InvalidEdit as invalid:
        raise InputError(f"{place}.{invalid}") from None
    if asks_for_middle_out(provider.body) and not live:
        raise InputError(f"{place}: OpenRouter does not say where its compression cuts. {cannot}")
    for edit in edits:
        if isinstance(edit, CompactOnDemand):
            raise InputError(
                f"{place}.compaction: every call would summarise, and none would answer. Remove "
                "it, and use --arm anthropic-compaction."
            )
        # A gateway may pass clearing on from Chat Completions, as that needs nothing sent back.
        is_passed_on = provider.api == "chat" and isinstance(edit, ClearToolUses | ClearThinking)
        if edit.api != provider.api and not is_passed_on:
            raise InputError(f"{place}: the edit {edit.type} needs `api: {edit.api}`. Set that.")


def _offers(provider: Provider, api: str, *, ignores_api: bool) -> bool:
    """Return whether the provider has the edits of this API. An unknown model may have them."""
    model_family = family(provider.model or "")
    if model_family is None:
        return provider.api == api
    is_makers_model = model_family.startswith(_MAKERS[api].lower())
    return is_makers_model and (ignores_api or provider.api == api)


def _with_edits(body: Record, api: str, edits: Sequence[Record]) -> Record:
    """Return the body with these edits, each in place of any of the same type."""
    given = body.get("context_management")
    by_type = {edit.get("type"): edit for edit in (*objects(at(given, "edits") or given), *edits)}
    if api == "responses":
        return body | {"context_management": [*by_type.values()]}
    # Clearing comes before compaction, which it may make needless.
    known = [by_type.pop(kind) for kind in ANTHROPIC_EDITS if kind in by_type]
    return body | {"context_management": {"edits": [*known, *by_type.values()]}}


def _trigger_of(edit: Edit) -> int:
    """Return the prompt size at which an edit fires, or 0 if it names none."""
    if isinstance(edit, ClearToolUses) and edit.trigger.type == "input_tokens":
        return edit.trigger.value
    if isinstance(edit, CompactAtThreshold):
        return edit.compact_threshold or 0
    return edit.threshold if isinstance(edit, CompactAtTrigger) else 0


def _assumed_of(edit: Edit, assumed: EditAssumptions) -> Iterator[str]:
    """Yield each assumption about an edit in words, with its name if it can be set."""
    if isinstance(edit, ClearToolUses) and assumed.clearing == "batched":
        yield "clearing fires again only when what is left passes the trigger (clearing=batched)"
    elif isinstance(edit, ClearToolUses):
        yield "clearing fires on every call once past the trigger (clearing=sliding)"
    elif isinstance(edit, ClearThinking):
        yield "a whole tool loop is one thinking turn"
    elif isinstance(edit, Truncate):
        yield "truncation drops as few messages as it can"
    else:
        yield f"a summary has up to {assumed.summary_tokens:,} tokens (summary_tokens)"
        use = "reads" if assumed.summary_reads_cache else "does not read"
        yield f"summarising {use} the cache (summary_reads_cache)"
    if isinstance(edit, CompactAtThreshold):
        yield "it is billed like any call"
        if edit.compact_threshold is None:
            yield f"it begins at {assumed.compact_threshold:.0%} of the window (compact_threshold)"
