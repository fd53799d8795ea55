"""The calls of agents' own logs that lost the cache. The charges are those of `spend`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from outlast.diagnosis.explain.causes.catalogue import ADVICE, Cause
from outlast.diagnosis.explain.causes.logged import LogEvidence, LoggedCause
from outlast.diagnosis.explain.findings import (
    Break,
    Explanation,
    Finding,
    MarkerWarning,
    Miss,
    UsageTotals,
    timestamp,
)
from outlast.diagnosis.explain.profiles import ProfileChooser
from outlast.io.write.figures import plural
from outlast.io.write.terminal import note, warn
from outlast.llm.providers.families import family
from outlast.llm.providers.prices import MILLION
from outlast.logs.requests.read import is_trace_folder
from outlast.logs.sessions.charges import Biller, Charge
from outlast.logs.sessions.detect import format_of
from outlast.logs.sessions.discovery import LogFinder
from outlast.logs.sessions.transcript import Log, ModelCall

LEAST_LOSS = 1_024
"""Tokens. A log's usual shortfall, which nobody can mend, stays below this."""
_MOST_WARNINGS = 10


def holds_logs(path: Path) -> bool:
    """As against requests, which show more. A bare list of messages is one request."""
    if path.is_dir():
        return not is_trace_folder(path)
    return format_of(path) not in (None, "trace", "openai-messages")


def explain_logs(
    path: Path | None, profiles: ProfileChooser, explain_trace: Callable[[Path], Explanation]
) -> Explanation:
    search, losses = LogFinder([path] if path else []), _Losses(path or Path.home(), profiles)
    for log in search.logs():
        if not losses.add(log, explain_trace):
            search.skip(log.path, "this log records no token usage, so no loss can be seen in it.")
    if not losses.logs:
        raise search.nothing_found()
    for fault in losses.faults[:_MOST_WARNINGS]:
        warn(fault)
    if skipped := search.skipped:
        first = f"{skipped[0].path}: {skipped[0].reason}"
        note(f"Skipped {plural(len(skipped), 'file')}{', such as' if skipped[1:] else ':'} {first}")
    return losses.explanation()


class _Losses:
    def __init__(self, root: Path, profiles: ProfileChooser) -> None:
        self.root, self.profiles = root, profiles
        self.biller = Biller(profiles)
        self.logs = self.conversations = 0
        self.rewritten_cost = 0.0
        self.spent = UsageTotals()
        self.sizes: list[int] = []
        self.findings: list[Finding] = []
        self.faults: list[str] = []
        self.models: dict[str, None] = {}
        self.unexplained: Counter[tuple[str, str]] = Counter()

    def add(self, log: Log, explain_trace: Callable[[Path], Explanation]) -> bool:
        """False if it has no usage to go by."""
        copies = self.biller.copies
        charged = self.biller.charges(log)
        copied = self.biller.copies > copies
        if not (copied or log.format == "trace" or any(charges for _, charges in charged)):
            return False
        self.logs += 1
        self.faults += [f"{log.path}: {fault}" for fault in log.faults]
        for _, charges in charged:
            self.conversations += bool(charges)
            for charge in charges:
                self._count(charge)
        folder = self.root if self.root.is_dir() else self.root.parent
        name = str(log.path.relative_to(folder) if log.path.is_relative_to(folder) else log.path)
        if log.format == "trace" and not copied:
            whole = explain_trace(log.path)
            self.findings += [replace(finding, log=name) for finding in whole.findings]
            if not any(charges for _, charges in charged):
                self.sizes += whole.sizes
                self.conversations += whole.conversations
            return True
        numbers = {call: number for number, call in enumerate(_in_order(log))}
        found = []
        for transcript, charges in charged:
            evidence = LogEvidence(transcript)
            for charge in filter(_lost, charges):
                found.append(self._finding(charge, evidence, numbers, name))
        self.findings += sorted(found, key=lambda finding: finding.request)
        for finding in found:
            if finding.cause == Cause.UNKNOWN:
                self.unexplained[log.format, family(finding.model) or ""] += finding.reread_tokens
        return True

    def explanation(self) -> Explanation:
        rules = dict.fromkeys(self.profiles.of(model).name for model in self.models)
        return Explanation(
            provider=", ".join(rules),
            conversations=self.conversations,
            sizes=self.sizes,
            findings=self.findings,
            spent=self.spent,
            models=list(filter(None, self.models)),
            logs=self.logs,
            rewritten_cost=self.rewritten_cost if self.spent.cost is not None else None,
            unexplained=[agent for agent, _ in self.unexplained.most_common()],
        )

    def _count(self, charge: Charge) -> None:
        usage, dollars = charge.call.usage, charge.dollars
        self.sizes.append(usage.prompt_tokens or 0)
        self.models[model := self.profiles.model or charge.call.model] = None
        if usage.prompt_tokens and usage.cached_tokens is not None:
            self.spent.count(usage.prompt_tokens, usage.cached_tokens)
        self.spent.pay(None if dollars is None else sum(dollars))
        if charge.prices is None:
            self.spent.unpriced[model] += 1
        self.rewritten_cost += _paid_again(charge)

    def _finding(
        self, charge: Charge, evidence: LogEvidence, numbers: dict[ModelCall, int], log: str
    ) -> Finding:
        call, before, given = charge.call, charge.previous, self.profiles.given
        assert before is not None
        prompt, cached = call.usage.prompt_tokens or 0, call.usage.cached_tokens or 0
        why = evidence.reason(call, before, self.profiles.of(call.model))
        lifetime = given.cache.ttl if given else None
        if charge.expired if lifetime is None else (charge.idle or 0) > lifetime:
            also = f"It would have missed without the pause too. {why.detail}"
            why = LoggedCause(Cause.EXPIRY, also if why.section else "")
        cost = None
        if charge.prices:
            as_hit = charge.prices.at(prompt).microdollars(cached=charge.rewritten) / MILLION
            cost = _paid_again(charge) - as_hit
        common: dict[str, Any] = {
            "request": numbers[call],
            "previous": numbers[before],
            "cause": why.cause,
            "prompt_tokens": prompt,
            "reread_tokens": charge.rewritten,
            "cost": cost,
            "advice": ADVICE[why.cause],
            "model": call.model,
            "log": log,
            "time": timestamp(call.time),
            "detail": why.detail,
        }
        if why.section:
            place: dict[str, Any] = {"section": why.section, "position": min(1, cached / prompt)}
            return Break(**common, **place, message=None, before="", after="", predicted=False)
        if why.cause in (Cause.EXPIRY, Cause.UNKNOWN):
            idle = charge.idle and max(0, charge.idle)
            return Miss(**common, cached_tokens=cached, idle_seconds=idle)
        return MarkerWarning(**common, predicted=False)


def _in_order(log: Log) -> list[ModelCall]:
    calls = list(log.billed)
    timed = all(call.time for call in calls)
    return sorted(calls, key=lambda call: call.time or 0) if timed else calls


def _lost(charge: Charge) -> bool:
    """A compaction counts although only its opening is sent again, for it ends the old prefix."""
    usage, before = charge.call.usage, charge.previous
    if before is None or usage.cached_tokens is None:
        return False
    sent = min(usage.prompt_tokens or 0, before.usage.prompt_tokens or 0)
    return sent - usage.cached_tokens > LEAST_LOSS


def _paid_again(charge: Charge) -> float:
    dollars = charge.dollars
    return dollars.rewritten_after_expiry + dollars.rewritten_otherwise if dollars else 0
