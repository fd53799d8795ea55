"""The requests of one of Outlast's own runs."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from outlast.bench.ledger.folder import read_calls, read_manifest, read_trace
from outlast.bench.ledger.records import TrialKey
from outlast.errors import InputError, suggest
from outlast.io.write.terminal import note
from outlast.llm.prompt.difference import first_difference
from outlast.llm.prompt.messages import Request
from outlast.llm.prompt.salt import unsalted
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.response import Response
from outlast.llm.traffic.exchange import Exchange, Link


def read_run_exchanges(folder: Path, only: TrialKey | None = None) -> Iterator[Exchange]:
    """The calls that were sent. The run knows its conversations, so each comes with its link."""
    read_manifest(folder)
    sent = {
        (call.key, call.call): Response(
            Usage(
                call.prompt_tokens, call.cached_tokens, call.cache_write_tokens, call.output_tokens
            ),
            latency_ms=call.latency_ms,
        )
        for call in read_calls(folder)
        if call.sent
    }
    latest: dict[tuple[TrialKey, str], tuple[int, Request]] = {}
    index = 0
    for traced in read_trace(folder, only):
        call, request = (traced.trial, traced.call), traced.request
        if (response := sent.pop(call, None)) is None:
            continue
        link = None
        if earlier := latest.get((traced.trial, traced.conversation)):
            link = Link(earlier[0], earlier[1] if first_difference(earlier[1], request) else None)
        latest[traced.trial, traced.conversation] = index, request
        places = range(len(request.messages))
        provider = traced.trial.provider
        yield Exchange(index, request, places, traced.time, response, link, True, call, provider)
        index += 1


def read_trial(folder: Path, arm: str | None) -> Iterator[Exchange]:
    """The first trial of `arm`, or of the run, without the salt that keeps trials apart."""
    trials = read_manifest(folder).trials
    arms = {trial.arm for trial in trials}
    chosen = next((trial for trial in trials if arm in (None, trial.arm)), None)
    if chosen is None:
        raise InputError(f"{folder}: this run has no arm {arm!r}. {suggest(str(arm), arms)}")
    if sum(arm in (None, trial.arm) for trial in trials) > 1:
        note(f"{folder}: reading {chosen.key}.{'' if arm else ' --arm chooses another.'}")
    for exchange in read_run_exchanges(folder, chosen.key):
        yield replace(exchange, request=unsalted(exchange.request, chosen.salt))
