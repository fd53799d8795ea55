"""Reads the requests and responses of a run folder as exchanges."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from outlast.bench.ledger.folder import read_calls, read_manifest, read_trace
from outlast.bench.ledger.records import CallRecord, TrialKey
from outlast.errors import InputError, suggest
from outlast.io.write.terminal import note
from outlast.llm.prompt.difference import first_difference
from outlast.llm.prompt.messages import Request
from outlast.llm.prompt.salt import unsalted
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.response import Response
from outlast.llm.protocols.usage import ServiceDetails
from outlast.llm.traffic.exchange import Exchange, Link, RunCharge


def read_run_exchanges(folder: Path, only: TrialKey | None = None) -> Iterator[Exchange]:
    """Yield the calls that were sent, of all trials or of `only` one.

    A run records its conversations, so each exchange comes linked to the one that it continues.
    """
    read_manifest(folder)
    outcomes = {
        (call.key, call.call): (_response_of(call), _charge_of(call))
        for call in read_calls(folder)
        if call.sent
    }
    latest: dict[tuple[TrialKey, str], tuple[int, Request]] = {}
    index = 0
    for traced in read_trace(folder, only):
        call = (traced.trial, traced.call)
        if call not in outcomes:
            continue
        response, charge = outcomes.pop(call)
        request = traced.request
        conversation = (traced.trial, traced.conversation)
        link = None
        if conversation in latest:
            previous_index, previous_request = latest[conversation]
            is_break = first_difference(previous_request, request)
            link = Link(previous_index, previous_request if is_break else None)
            if is_break:
                response = replace(response, served=ServiceDetails())
        latest[conversation] = index, request
        yield Exchange(
            index,
            request,
            places=range(len(request.messages)),
            time=traced.time,
            response=response,
            link=link,
            linked=True,
            call=call,
            provider=traced.trial.provider,
            charge=charge,
        )
        index += 1


def read_trial(folder: Path, arm: str | None) -> Iterator[Exchange]:
    """Yield the exchanges of the first trial of `arm`, or of the run if `arm` is None.

    The salt that keeps trials out of each other's cache is removed from the requests.
    """
    trials = read_manifest(folder).trials
    arms = {trial.arm for trial in trials}
    matching = [trial for trial in trials if arm in (None, trial.arm)]
    if not matching:
        raise InputError(f"{folder}: this run has no arm {arm!r}. {suggest(str(arm), arms)}")
    chosen = matching[0]
    if len(matching) > 1:
        note(f"{folder}: reading {chosen.key}.{'' if arm else ' --arm chooses another.'}")
    for exchange in read_run_exchanges(folder, chosen.key):
        yield replace(exchange, request=unsalted(exchange.request, chosen.salt))


def _charge_of(call: CallRecord) -> RunCharge:
    return RunCharge(call.model, call.cost, call.input_cost, call.cached_price, call.output_price)


def _response_of(call: CallRecord) -> Response:
    usage = Usage(
        call.prompt_tokens, call.cached_tokens, call.cache_write_tokens, call.output_tokens
    )
    # A break that the requests do not show was made by the server. Its compaction does show, in
    # the next request.
    may_be_cleared = call.break_section is not None and not call.server_compacted
    served = ServiceDetails(edit="clearing" if may_be_cleared else "")
    return Response(usage, latency_ms=call.latency_ms, served=served)
