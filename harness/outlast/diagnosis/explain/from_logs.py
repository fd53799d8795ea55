"""Finds the calls that lost the cache in agents' own session logs.

A log holds token usage but no requests, so a loss is seen in the usage, and its cause is inferred
from the events around it. Calls are priced as `outlast spend` prices them.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from outlast.diagnosis.explain.causes.catalogue import ADVICE, Cause
from outlast.diagnosis.explain.causes.logged import LogEvidence, LoggedCause, with_api_reason
from outlast.diagnosis.explain.causes.user_fixes import TRACE_FORMATS
from outlast.diagnosis.explain.findings import (
    Break,
    Explanation,
    Finding,
    MarkerWarning,
    Miss,
    UsageTotals,
    timestamp,
    without_futile_advice,
)
from outlast.diagnosis.explain.log_advice import LogAdviser, LoggedLoss
from outlast.diagnosis.explain.profiles import ProfileChooser
from outlast.errors import InputError
from outlast.io.write.formatting import plural
from outlast.io.write.terminal import note, warn
from outlast.llm.providers.families import maker
from outlast.llm.providers.prices import MILLION
from outlast.llm.traffic.exchange import Exchange
from outlast.logs.requests.read import is_trace_folder, read_exchanges
from outlast.logs.sessions.charges import Biller, Charge
from outlast.logs.sessions.detect import NotALog, list_of_formats, require_format
from outlast.logs.sessions.discovery import LogFinder
from outlast.logs.sessions.other_files import EMPTY, PLAIN_TEXT, why_not_a_log
from outlast.logs.sessions.transcript import Log, ModelCall, Transcript

MIN_LOST_TOKENS = 1_024
"""The ordinary gap between a prompt and its hit, which nobody can fix, stays below this."""
_MAX_WARNINGS = 10
_ONLY_TOTALS = (
    "this log has only a session's totals, so it does not show which calls lost the cache. "
    "`outlast spend` bills it."
)

_ExplainTrace = Callable[[Iterable[Exchange]], Explanation]


def holds_logs(path: Path) -> bool:
    """Returns whether a path holds session logs rather than requests, which show more.

    A bare list of messages counts as one request. A file that holds neither is an error.
    """
    if path.is_dir():
        return not is_trace_folder(path)
    try:
        return require_format(path) not in ("trace", "openai-messages")
    except NotALog:
        if why_not_a_log(path) not in (None, PLAIN_TEXT, EMPTY):
            raise
        _require_request(path)
        return False
    except InputError:
        return False


def _require_request(path: Path) -> None:
    """Raises the error of a file that is no trace either, with the list of the formats of logs."""
    try:
        next(read_exchanges(path))
    except InputError as error:
        raise InputError(f"{error} {list_of_formats()}") from None


def explain_logs(
    path: Path | None, profiles: ProfileChooser, explain_trace: _ExplainTrace
) -> Explanation:
    """Returns the cache losses in the logs at `path`, or in the usual agents' log folders.

    `explain_trace` handles the requests of any trace that is found among the logs.
    """
    finder = LogFinder([path] if path else [])
    losses = _LossCollector(path or Path.home(), profiles)
    for log in finder.logs():
        if log.has_only_totals:
            finder.skip(log.path, _ONLY_TOTALS)
        elif not losses.add(log, explain_trace):
            finder.skip(log.path, "this log records no token usage, so no loss can be seen in it.")
    if not losses.logs:
        raise finder.nothing_found()
    for fault in losses.faults[:_MAX_WARNINGS]:
        warn(fault)
    if skipped := finder.skipped:
        first = f"{skipped[0].path}: {skipped[0].reason}"
        lead_in = ", such as" if len(skipped) > 1 else ":"
        note(f"Skipped {plural(len(skipped), 'file')}{lead_in} {first}")
    return losses.explanation()


class _LossCollector:
    """Collects the findings and the totals of one log after another."""

    def __init__(self, root: Path, profiles: ProfileChooser) -> None:
        self.root, self.profiles = root, profiles
        self.biller = Biller(profiles)
        self.adviser = LogAdviser()
        self.logs = self.conversations = 0
        self.rewritten_cost = 0.0
        self.spent = UsageTotals()
        self.sizes: list[int] = []
        self.findings: list[Finding] = []
        self.faults: list[str] = []
        self.models: dict[str, None] = {}
        self.unexplained: Counter[tuple[str, str]] = Counter()

    def add(self, log: Log, explain_trace: _ExplainTrace) -> bool:
        """Adds a log's calls and findings. Returns False if the log has no usage to go by."""
        copies_before = self.biller.copies
        charged = self.biller.charges(log)
        has_copies = self.biller.copies > copies_before
        has_requests = log.format == "trace" or log.exchanges
        has_usage = any(charges for _, charges in charged)
        if not (has_copies or has_requests or has_usage):
            return False
        self.logs += 1
        self.faults += [f"{log.path}: {fault}" for fault in log.faults]
        for _, charges in charged:
            self.conversations += bool(charges)
            for charge in charges:
                self._add_to_totals(charge)
        folder = self.root if self.root.is_dir() else self.root.parent
        name = str(log.path.relative_to(folder) if log.path.is_relative_to(folder) else log.path)
        if (log.format == "trace" or not has_usage) and not has_copies:
            explanation = explain_trace(log.exchanges or read_exchanges(log.path))
            # A tracing tool may have left out the cache markers, so only its breaks are sure.
            found = explanation.breaks if log.exchanges else explanation.findings
            self.findings += [replace(finding, log=name) for finding in found]
            if not has_usage:
                self.sizes += explanation.sizes
                self.conversations += explanation.conversations
        else:
            self._add_logged_losses(log, charged, name, None if has_copies else explain_trace)
        return True

    def _add_logged_losses(
        self,
        log: Log,
        charged: Sequence[tuple[Transcript, list[Charge]]],
        name: str,
        explain_trace: _ExplainTrace | None,
    ) -> None:
        """Adds the losses that a log's usage shows, and with `explain_trace`, its messages."""
        call_numbers = {call: number for number, call in enumerate(_calls_in_order(log))}
        findings = _traced_breaks(log, explain_trace, call_numbers, name) if explain_trace else []
        broken = {finding.request for finding in findings}
        for transcript, charges in charged:
            evidence = LogEvidence(transcript)
            losses = {}
            for charge in filter(_lost_cache, charges):
                assert charge.previous
                is_known = call_numbers[charge.call] in broken
                if not (is_known or evidence.is_first_write(charge.call, charge.previous)):
                    losses[charge.call] = self._finding(charge, evidence, call_numbers, name)
            if log.format in TRACE_FORMATS:
                findings += (without_futile_advice(finding) for finding, _ in losses.values())
            else:
                findings += self.adviser.advise(log, transcript, charges, losses)
        self.findings += sorted(findings, key=lambda finding: finding.request)
        for finding in findings:
            if finding.cause == Cause.UNKNOWN:
                self.unexplained[log.format, maker(finding.model)] += finding.reread_tokens

    def explanation(self) -> Explanation:
        rules = dict.fromkeys(self.profiles.for_model(model).name for model in self.models)
        return Explanation(
            provider=", ".join(rules),
            conversations=self.conversations,
            sizes=self.sizes,
            findings=self.adviser.with_lifetimes_weighed(self.findings),
            spent=self.spent,
            models=list(filter(None, self.models)),
            logs=self.logs,
            rewritten_cost=self.rewritten_cost if self.spent.cost is not None else None,
            unexplained=[agent for agent, _ in self.unexplained.most_common()],
        )

    def _add_to_totals(self, charge: Charge) -> None:
        usage, dollars = charge.call.usage, charge.dollars
        self.sizes.append(usage.prompt_tokens or 0)
        model = self.profiles.model or charge.call.model
        self.models[model] = None
        if usage.prompt_tokens and usage.cached_tokens is not None:
            self.spent.count(usage.prompt_tokens, usage.cached_tokens)
        self.spent.pay(None if dollars is None else sum(dollars))
        if charge.prices is None:
            self.spent.unpriced[model] += 1
        self.rewritten_cost += _rewrite_cost(charge)

    def _finding(
        self, charge: Charge, evidence: LogEvidence, call_numbers: dict[ModelCall, int], log: str
    ) -> LoggedLoss:
        """Returns the break, miss or marker warning for a call that lost the cache."""
        call, previous = charge.call, charge.previous
        user_profile = self.profiles.given
        assert previous is not None
        prompt, cached = call.usage.prompt_tokens or 0, call.usage.cached_tokens or 0
        reason = evidence.reason(call, previous, self.profiles.for_model(call.model))
        lifetime = user_profile.cache.ttl if user_profile else None
        expired = charge.expired if lifetime is None else (charge.idle or 0) > lifetime
        other = reason.cause if expired and reason.section else None
        if expired:
            other_cause = f"It would have missed without the pause too. {reason.detail}"
            reason = LoggedCause(Cause.EXPIRY, other_cause if reason.section else "")
        cost = None
        if charge.prices:
            rates = charge.prices.at(prompt)
            cost_if_cached = rates.microdollars(cached=charge.rewritten) / MILLION
            cost = _rewrite_cost(charge) - cost_if_cached
        common: dict[str, Any] = {
            "request": call_numbers[call],
            "previous": call_numbers[previous],
            "cause": reason.cause,
            "prompt_tokens": prompt,
            "reread_tokens": charge.rewritten,
            "cost": cost,
            "advice": ADVICE[reason.cause],
            "model": call.model,
            "log": log,
            "time": timestamp(call.time),
            "detail": with_api_reason(reason.detail.strip(), call),
        }
        if reason.section:
            place: dict[str, Any] = {"section": reason.section, "position": min(1, cached / prompt)}
            place |= {"message": None, "before": "", "after": ""}
            return LoggedLoss(Break(**common, **place, predicted=False))
        if reason.cause in (Cause.EXPIRY, Cause.UNKNOWN):
            idle = charge.idle and max(0, charge.idle)
            return LoggedLoss(Miss(**common, cached_tokens=cached, idle_seconds=idle), other)
        return LoggedLoss(MarkerWarning(**common, predicted=False))


def _traced_breaks(
    log: Log, explain_trace: _ExplainTrace, call_numbers: dict[ModelCall, int], name: str
) -> list[Finding]:
    """Returns the breaks that the messages of traced calls show, with any expiry beside one.

    Other losses are judged by usage alone, as a tracing tool keeps only part of each request.
    """
    if not log.exchanges:
        return []
    explanation = explain_trace(log.exchanges)
    broken = {finding.request for finding in explanation.breaks}
    numbers_by_id = {call.id: number for call, number in call_numbers.items()}
    numbers = [numbers_by_id[exchange.response.id or ""] for exchange in log.exchanges]
    return [
        replace(each, request=numbers[each.request], previous=numbers[each.previous or 0], log=name)
        for each in (*explanation.breaks, *explanation.misses)
        if each.request in broken
    ]


def _calls_in_order(log: Log) -> list[ModelCall]:
    calls = list(log.billed)
    timed = all(call.time for call in calls)
    return sorted(calls, key=lambda call: call.time or 0) if timed else calls


def _lost_cache(charge: Charge) -> bool:
    """Returns whether a call read much less from the cache than the call before it had sent.

    A compaction counts, because it ends the old prefix, although only the tools and the system
    prompt are sent again.
    """
    usage, previous = charge.call.usage, charge.previous
    if previous is None or usage.cached_tokens is None:
        return False
    resent = min(usage.prompt_tokens or 0, previous.usage.prompt_tokens or 0)
    return resent - usage.cached_tokens > MIN_LOST_TOKENS


def _rewrite_cost(charge: Charge) -> float:
    """Returns the dollars that a call paid for tokens that had been sent before."""
    dollars = charge.dollars
    return dollars.rewritten_after_expiry + dollars.rewritten_otherwise if dollars else 0
