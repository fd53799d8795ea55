"""What a call needs or quotes that its prompt no longer holds, and the call that fetches it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from outlast.bench.audit.audit import Audit, everything_in
from outlast.bench.context.items import Command, FileEdit, Item, Reply, ToolCall, scripted
from outlast.bench.context.render import assistant_message
from outlast.bench.scenario.steps import NeededFile, Quote, QuoteSource, ScriptStep
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import Message, compact_json
from outlast.llm.prompt.tokenizers import count_tokens


def unknown_files(step: ScriptStep, audit: Audit) -> list[NeededFile]:
    def known(need: NeededFile) -> bool:
        fresh = need.fresh
        if any(audit.files.knows(read, fresh.version) for read in reversed(need.reads)):
            return True
        return not fresh.recorded and audit.says(fresh.text)

    return [need for need in step.needs if not known(need)]


def unmet_uses(step: ScriptStep, audit: Audit) -> list[Quote]:
    def is_met(use: Quote) -> bool:
        if any(audit.has(carrier.item) and _text(carrier) for carrier in use.carriers):
            return True
        texts = filter(None, map(_text, use.carriers))
        return any(map(audit.carries, texts)) or _clues_survive(step.output, use, audit)

    return [use for use in step.uses if not is_met(use)]


def refetched(
    needs: Sequence[NeededFile], uses: Sequence[Quote], step: ScriptStep
) -> list[ToolCall]:
    wanted: list[ToolCall] = [need.fresh for need in needs]
    for use in uses:
        if not any(call.text == _text(each) for call in wanted for each in use.carriers):
            wanted.append(_looked_up(use.source))
    batch = f"{step.number}r"
    fetch = partial(replace, batch=batch, turn=step.turn, step=step.number, refetched=True)
    return [scripted(fetch(call, id=f"call_{batch}_{n}")) for n, call in enumerate(wanted)]


def asking_for(calls: Sequence[ToolCall], least_tokens: int) -> Message:
    """What the model writes to fetch them. The reasoning is billed, and not sent back."""
    spare = least_tokens - sum(count_tokens(c.name) + count_tokens(c.arguments) for c in calls)
    thought = [Reply("", reasoning=generate("refetch", spare))] if spare > 0 else []
    return assistant_message([*thought, *calls])


def _looked_up(source: ToolCall) -> ToolCall:
    """An edit is not made twice: what it printed is read."""
    if not isinstance(source, FileEdit):
        return source
    arguments = compact_json({"path": ", ".join(source.paths)})
    return Command(
        source.text, id="", name=source.name, arguments=arguments, label=source.label, batch=""
    )


def _text(carrier: QuoteSource) -> str:
    is_text = carrier.part in ("result", "reply")
    return carrier.item.text if is_text else getattr(carrier.item, carrier.part)


def _clues_survive(written: Message, use: Quote, audit: Audit) -> bool:
    """Whether a shortened text still has all that is quoted. Generated text has no clues."""
    from outlast.bench.audit.quote_matching import QuoteIndex, is_packed, packed_clues

    def packed(item: Item) -> bytes:
        if "clues" not in item._memo:
            item._memo["clues"] = packed_clues(everything_in(item))
        return bytes(item._memo["clues"])

    if "clues" not in use.memo:
        texts = (written.text, *(arguments for _, _, arguments in written.calls))
        carriers = [*filter(None, map(_text, use.carriers))]
        held = QuoteIndex(texts, carriers, [True] * len(carriers)).by_holder()
        use.memo["clues"] = held[0].intersection(*(held[at] for at in range(len(carriers))))
    clues = use.memo["clues"]
    return bool(clues) and all(
        any(is_packed(clue, packed(item)) for item in audit.newest_first()) for clue in clues
    )
