"""Gives each loss in an agent's log the advice that applies to that agent's user.

Claude's one-hour cache makes every write cost more. So it is advised only if, over all the logs,
the pauses that it would bridge lost more than that premium.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.diagnosis.explain.causes.user_fixes import (
    UserFix,
    one_hour_fix,
    one_hour_setting,
    pause_advice,
    user_fix,
)
from outlast.diagnosis.explain.findings import Finding, Miss, total_cost
from outlast.llm.prompt.usage import CacheLifetime, cache_lifetime
from outlast.llm.providers.prices import MILLION
from outlast.llm.providers.profile import FIVE_MINUTES, HOUR
from outlast.logs.sessions.charges import Charge
from outlast.logs.sessions.transcript import Log, ModelCall, Transcript


class LoggedLoss(NamedTuple):
    """A finding in a log. After a pause, `other_cause` would have lost the cache anyway."""

    finding: Finding
    other_cause: Cause | None = None


class LogAdviser:
    """Advises on one transcript after another, and then weighs the one-hour cache over them all."""

    def __init__(self) -> None:
        self._premiums: defaultdict[str, float] = defaultdict(float)
        """What each setting for the one-hour cache would add to the writes that remain."""

    def advise(
        self,
        log: Log,
        transcript: Transcript,
        charges: Sequence[Charge],
        losses: Mapping[ModelCall, LoggedLoss],
    ) -> Iterator[Finding]:
        """Yields each loss's finding. Where an hour would help, the bare setting is its advice."""
        is_subagent = log.is_subagent or transcript is not log.main
        lifetime: CacheLifetime | None = None
        for charge in charges:
            call = charge.call
            setting = one_hour_setting(log.format, call.model, is_subagent=is_subagent)
            is_bridged = False
            if loss := losses.get(call):
                fix = _fix(loss, log.format, "" if lifetime == "1h" else setting)
                is_bridged = fix.advice == setting
                yield replace(loss.finding, advice=fix.advice, has_fix=fix.has_fix)
            if setting:
                self._premiums[setting] += _premium(charge, charge.rewritten * is_bridged)
            lifetime = cache_lifetime(call.usage, lifetime)

    def with_lifetimes_weighed(self, findings: list[Finding]) -> list[Finding]:
        """Returns the findings, with each bare setting replaced by advice on whether it pays."""
        fixes = {}
        for setting, premium in self._premiums.items():
            lost = total_cost(finding for finding in findings if finding.advice == setting)
            fixes[setting] = one_hour_fix(setting, lost, premium)._asdict()
        return [replace(finding, **fixes.get(finding.advice, {})) for finding in findings]


def _fix(loss: LoggedLoss, agent: str, setting: str) -> UserFix:
    finding = loss.finding
    if not isinstance(finding, Miss) or finding.cause != Cause.EXPIRY:
        return user_fix(finding.cause, agent, finding.model)
    idle = finding.idle_seconds or 0
    if not (setting and FIVE_MINUTES < idle <= HOUR):
        return pause_advice(agent, finding.model, idle)
    if loss.other_cause:
        return UserFix(
            "There is none: the prompt changed too, so no cache would have helped.", has_fix=False
        )
    return UserFix(setting)


def _premium(charge: Charge, saved_tokens: int) -> float:
    """Returns how many more dollars a call's writes would cost in the one-hour cache."""
    usage = charge.call.usage
    if charge.prices is None:
        return 0
    rates = charge.prices.at(usage.prompt_tokens or 0)
    written = (usage.cache_write_tokens or 0) - (usage.cache_write_1h_tokens or 0) - saved_tokens
    return max(0, written) * (rates.one_hour_write - rates.cache_write) / MILLION
