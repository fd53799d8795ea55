"""Finds what a step needs and its prompt lacks, and builds the calls that fetch it again.

A step needs the files that it works on, and the earlier results that its reply quotes. A real
agent would read these again, so an arm that has dropped them pays for that.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from outlast.bench.audit.audit import Audit
from outlast.bench.context.items import Command, FileEdit, Reply, ToolCall, scripted
from outlast.bench.context.render import assistant_message
from outlast.bench.scenario.steps import NeededFile, Quote, QuoteSource, ScriptStep
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import Message, compact_json
from outlast.llm.prompt.tokenizers import count_tokens


def missing_files(step: ScriptStep, audit: Audit) -> list[NeededFile]:
    """Return the files that the step needs and whose current text the prompt does not show."""
    return [needed for needed in step.needs if not _is_known(needed, audit)]


def missing_quotes(step: ScriptStep, audit: Audit) -> list[Quote]:
    """Return what the step's reply quotes and the prompt does not hold."""
    return [quote for quote in step.uses if not _is_held(quote, step.output, audit)]


def undelivered_quotes(step: ScriptStep, audit: Audit) -> list[Quote]:
    """Return the quotes that the prompt still lacks after a re-fetch, which the arm cut again."""
    return [
        quote
        for quote in missing_quotes(step, audit)
        if not audit.has_text_anywhere(quote.source.text.strip())
    ]


def refetch_batches(
    step: ScriptStep,
    audit: Audit,
    tool_searches: Callable[[], Sequence[ToolCall]] = tuple,
    server_compacts: Callable[[], bool] = lambda: False,
) -> Iterator[tuple[list[ToolCall], list[Quote]]]:
    """Yield each batch of calls that fetches what the step lacks, with the quotes among that.

    The caller must make a batch's calls, and update the audit, before it asks for the next. To make
    room, the arm may drop another file or result that is needed, which is then fetched too. None is
    asked for twice: if it does not arrive, it is lost. Only if the fetching sets off the server's
    compaction, which summarises what was fetched too, is all fetched anew.
    """
    fetched: list[Quote] = []
    quotes = missing_quotes(step, audit)
    files = missing_files(step, audit)
    fetched_files: list[NeededFile] = []
    attempt = 1
    fetches_all = may_start_anew = True
    while quotes or fetches_all or any(file not in fetched_files for file in files):
        searches = tool_searches()
        if not (files or quotes or searches):
            break
        yield refetch_calls(files, quotes, step, searches, attempt), quotes
        fetched += quotes
        fetched_files += files
        files = missing_files(step, audit)
        fetches_all = may_start_anew and server_compacts()
        may_start_anew &= not fetches_all
        quotes = [q for q in missing_quotes(step, audit) if fetches_all or q not in fetched]
        attempt += 1


def refetch_calls(
    files: Sequence[NeededFile],
    quotes: Sequence[Quote],
    step: ScriptStep,
    tool_searches: Sequence[ToolCall] = (),
    attempt: int = 1,
) -> list[ToolCall]:
    """Return one batch of tool calls, with their results, that brings all of these back.

    `attempt` numbers the step's batches from 1, so that their ids differ.
    """
    calls: list[ToolCall] = [needed.fresh for needed in files]
    for quote in quotes:
        if not any(call.text == _text_of(source) for call in calls for source in quote.carriers):
            calls.append(_call_to_see_again(quote.source))
    calls += tool_searches
    batch = f"{step.number}{'r' * attempt}"
    return [
        scripted(
            replace(
                call,
                id=f"call_{batch}_{index}",
                batch=batch,
                turn=step.turn,
                step=step.number,
                refetched=True,
            )
        )
        for index, call in enumerate(calls)
    ]


def refetch_reply(calls: Sequence[ToolCall], least_tokens: int) -> Message:
    """Return what the model writes to make these calls, padded to `least_tokens` with reasoning.

    That reasoning is billed, but it does not enter the history.
    """
    call_tokens = sum(count_tokens(call.name) + count_tokens(call.arguments) for call in calls)
    padding = least_tokens - call_tokens
    reasoning = [Reply("", reasoning=generate("refetch", padding))] if padding > 0 else []
    return assistant_message([*reasoning, *calls])


def _is_known(needed: NeededFile, audit: Audit) -> bool:
    fresh = needed.fresh
    if any(audit.files.knows(read, fresh.version) for read in reversed(needed.reads)):
        return True
    return not fresh.recorded and audit.has_text(fresh.text)


def _is_held(quote: Quote, reply: Message, audit: Audit) -> bool:
    for source in quote.carriers:
        if audit.has_item(source.item) and _text_of(source):
            return True
    if any(map(audit.has_text_anywhere, _source_texts(quote))):
        return True
    return _quoted_words_survive(reply, quote, audit)


def _call_to_see_again(source: ToolCall) -> ToolCall:
    """Return a call with the same result. An edit is not made twice, so its output is looked up."""
    if not isinstance(source, FileEdit):
        return source
    arguments = compact_json({"path": ", ".join(source.paths)})
    return Command(
        source.text, id="", name=source.name, arguments=arguments, label=source.label, batch=""
    )


def _text_of(source: QuoteSource) -> str:
    is_main_text = source.part in ("result", "reply")
    return source.item.text if is_main_text else getattr(source.item, source.part)


def _source_texts(quote: Quote) -> list[str]:
    return [text for text in map(_text_of, quote.carriers) if text]


def _quoted_words_survive(reply: Message, quote: Quote, audit: Audit) -> bool:
    """Return whether the prompt still has every clue that the reply took from a shortened text.

    `quote_matching` explains clues. Generated text has none, so for it the answer is False.
    """
    from outlast.bench.audit.quote_matching import quoted_clues

    if "clues" not in quote.memo:
        written = (reply.text, *(arguments for _, _, arguments in reply.calls))
        quote.memo["clues"] = quoted_clues(written, _source_texts(quote))
    clues = quote.memo["clues"]
    return bool(clues) and all(map(audit.search.has_clue, clues))
