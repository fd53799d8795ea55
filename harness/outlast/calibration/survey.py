"""The probes in order, and what becomes of one that has no answer."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from outlast.calibration import holdout
from outlast.calibration.cache import CacheProbes, Measured
from outlast.calibration.counts import measure_counts
from outlast.calibration.prober import (
    OUTPUT,
    CalibrationFindings,
    Prober,
    ProbeRefused,
    Undetermined,
    say,
)
from outlast.calibration.profile import merged
from outlast.calibration.reporting import cached_fields, prefill_speed
from outlast.errors import CutShort
from outlast.io.write.terminal import note
from outlast.llm.endpoints.base import Spend
from outlast.llm.providers.profile import Provider

_BEYOND_ANY_WINDOW = 2_500_000


@dataclass(frozen=True)
class Calibration:
    profile: dict[str, Any]
    """As a profile's file would hold it."""
    found: CalibrationFindings
    check: holdout.HoldoutCheck | None
    calls: int
    spent: Spend
    stopped: str | None
    """Why it ended early, if it did. What had been found by then is kept."""


class Survey:
    def __init__(self, start: Provider, prober: Prober) -> None:
        self.start, self.prober = start, prober
        self.found = CalibrationFindings()

    def run(self, lifetime: float | None = None, *, free: bool = False) -> Calibration:
        prober, found = self.prober, self.found
        check = stopped = None
        if prober.window:
            found.add("context_limit", prober.window, "listed under /models")
        try:
            note("Probing token counts")
            measure_counts(prober, found)
        except Undetermined as reason:
            raise CutShort(f"cannot calibrate: {reason}.") from None
        cold = list(prober.seen)
        try:
            self._cache(lifetime)
            # Without cached counts, only the calls that were surely cold can be timed.
            timed = prober.seen if "cache.rule" in found.values else cold
            self._find("prefill_speed", lambda: prefill_speed(timed))
            note("Probing a check on new calls")
            check = holdout.check(prober, Provider.model_validate(merged(self.start, found)))
            if "context_limit" not in found.values:
                self._find("context_limit", lambda: self._window(free=free))
        except (CutShort, Undetermined) as reason:
            stopped = str(reason)
        if overrun := prober.budget.overrun:
            stopped = f"{overrun}."
        profile = merged(self.start, found)
        return Calibration(profile, found, check, prober.calls, prober.budget.used, stopped)

    def _window(self, *, free: bool) -> Measured:
        """Draw an overflow error, by calls that cost next to nothing whether refused or not.

        Asking for a huge reply does it where the reply counts against the window. Elsewhere it
        takes a huge prompt, which is sent only to an endpoint that is `free`.
        """
        prober, reply = self.prober, _BEYOND_ANY_WINDOW
        if self.start.context_limit and not (free or prober.window):
            raise Undetermined("/models does not name it, so the starting profile's is kept")
        while reply > OUTPUT and not prober.affords(100, 2 * reply):
            reply = reply * 9 // 10
        attempts = [("Reply with the word OK.", reply)]
        if free and prober.affords(2 * _BEYOND_ANY_WINDOW, OUTPUT):
            attempts.append((" a" * _BEYOND_ANY_WINDOW, OUTPUT))
        for text, output in attempts:
            if prober.window is None:
                with suppress(ProbeRefused):
                    prober.send([say("user", text)], output=output, may_fail=True)
        if prober.window is None:
            raise Undetermined("neither /models nor an error names it. Add it by hand")
        return prober.window, "named in an overflow error"

    def _cache(self, lifetime: float | None) -> None:
        prober, found, probes = self.prober, self.found, CacheProbes(self.prober)
        note("Probing whether it caches")
        if not probes.caches():
            self._no_hits()
            return
        if not all(map(holdout.reports_cached, prober.seen)):
            found.add("quirks.silent_on_miss", True, "a miss has no cached count")
        self._find("cache.block", probes.find_block)
        self._find("cache.rule", probes.find_rule)
        if "cache.rule" not in found.values:
            return
        if fields := cached_fields(prober.seen):
            found.evidence["cache.rule"] += f"; reported in {' and '.join(fields)}"
        self._find("cache.minimum", probes.find_minimum)
        self._find("cache.output", probes.find_output)
        self._find("cache.last_prompt_only", probes.find_last_prompt_only)
        self._find("cache.first", probes.find_first)
        if probes.rule == "breakpoint":
            self._find("cache.lookback", probes.find_lookback)
        if lifetime:
            self._find("cache.ttl", lambda: probes.find_lifetime(lifetime))
        else:
            found.left_out["cache.ttl"] = "it takes time, so ask for it with --lifetime"

    def _no_hits(self) -> None:
        seen, quirks = self.prober.seen, self.start.quirks
        if any(map(holdout.reports_cached, seen)):
            largest = max(call.prompt for call in seen)
            needs = "" if quirks.cache_control else "; Claude needs quirks.cache_control"
            self.found.add("cache.rule", "none", f"no hit on up to {largest:,} tokens{needs}")
        else:
            hint = quirks.cached_count_hint or (
                "vLLM needs --enable-prompt-tokens-details, and SGLang --enable-cache-report"
            )
            self.found.left_out["cache.rule"] = f"the endpoint reports no cached tokens. {hint}"

    def _find(self, key: str, probe: Callable[[], Measured]) -> None:
        note(f"Probing {key}")
        try:
            self.found.add(key, *probe())
        except Undetermined as reason:
            self.found.left_out[key] = str(reason)
