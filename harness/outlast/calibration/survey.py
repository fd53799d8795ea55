"""Runs the probes in order, and notes why any of them found no answer."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from outlast.calibration import holdout
from outlast.calibration.cache import CacheProbes
from outlast.calibration.counts import measure_counts
from outlast.calibration.findings import CalibrationFindings, Measured
from outlast.calibration.prober import (
    OUTPUT,
    Prober,
    ProbeRefused,
    Undetermined,
    text_message,
)
from outlast.calibration.profile import merged_profile
from outlast.calibration.reporting import cached_fields, prefill_speed
from outlast.errors import CutShort
from outlast.io.write.terminal import note
from outlast.llm.endpoints.base import Spend
from outlast.llm.providers.profile import Provider

# A prompt or a reply of this many tokens overflows any model's window.
_BEYOND_ANY_WINDOW = 2_500_000


@dataclass(frozen=True)
class Calibration:
    """The outcome of calibrating an endpoint."""

    profile: dict[str, Any]
    """The new profile, as its file would hold it."""
    findings: CalibrationFindings
    check: holdout.HoldoutCheck | None
    calls: int
    spent: Spend
    stopped: str | None
    """Why the calibration ended early, if it did. What had been found by then is kept."""


class Survey:
    """Probes an endpoint to complete the profile `start`."""

    def __init__(self, start: Provider, prober: Prober) -> None:
        self.start, self.prober = start, prober
        self.findings = CalibrationFindings()

    def run(self, lifetime: float | None = None, *, free: bool = False) -> Calibration:
        """Run every probe, and return what was found, even if the budget ends it early.

        `lifetime` is the longest pause to try, and `free` says that calls cost nothing.
        """
        prober, findings = self.prober, self.findings
        check = stopped = None
        if prober.window:
            findings.add("context_limit", prober.window, "listed under /models")
        try:
            note("Probing token counts")
            measure_counts(prober, findings)
        except Undetermined as reason:
            raise CutShort(f"cannot calibrate: {reason}.") from None
        cold = list(prober.results)
        try:
            self._probe_cache(lifetime)
            # Without cached counts, only the calls that were surely cold can be timed.
            timed = prober.results if "cache.rule" in findings.values else cold
            self._record("prefill_speed", lambda: prefill_speed(timed))
            note("Checking the profile on new calls")
            measured = Provider.model_validate(merged_profile(self.start, findings))
            check = holdout.check(prober, measured)
            if "context_limit" not in findings.values:
                self._record("context_limit", lambda: self._find_window(free=free))
        except (CutShort, Undetermined) as reason:
            stopped = str(reason)
        if overrun := prober.budget.overrun:
            stopped = f"{overrun}."
        profile = merged_profile(self.start, findings)
        return Calibration(profile, findings, check, prober.calls, prober.budget.used, stopped)

    def _find_window(self, *, free: bool) -> Measured:
        """Read the window from an overflow error, caused by a call that costs next to nothing.

        Asking for a huge reply does it where the reply counts against the window. Elsewhere it
        takes a huge prompt, which is sent only to an endpoint that is `free`.
        """
        prober = self.prober
        reply = _BEYOND_ANY_WINDOW
        if self.start.context_limit and not (free or prober.window):
            raise Undetermined("/models does not name it, so the starting profile's is kept")
        # The model will write one word, but the budget must allow for all that was asked.
        while reply > OUTPUT and not prober.affords(100, 2 * reply):
            reply = reply * 9 // 10
        attempts = [("Reply with the word OK.", reply)]
        if free and prober.affords(2 * _BEYOND_ANY_WINDOW, OUTPUT):
            attempts.append((" a" * _BEYOND_ANY_WINDOW, OUTPUT))
        for text, output in attempts:
            if prober.window is None:
                with suppress(ProbeRefused):
                    prober.send([text_message("user", text)], output=output, may_fail=True)
        if prober.window is None:
            raise Undetermined("neither /models nor an error names it. Add it by hand")
        return prober.window, "named in an overflow error"

    def _probe_cache(self, lifetime: float | None) -> None:
        prober, findings = self.prober, self.findings
        probes = CacheProbes(prober)
        note("Probing whether it caches")
        if not probes.caches():
            self._explain_no_hits()
            return
        if not all(map(holdout.reports_cached, prober.results)):
            findings.add("quirks.silent_on_miss", True, "a miss has no cached count")
        self._record("cache.block", probes.find_block)
        self._record("cache.rule", probes.find_rule)
        if "cache.rule" not in findings.values:
            return
        if fields := cached_fields(prober.results):
            findings.evidence["cache.rule"] += f"; reported in {' and '.join(fields)}"
        self._record("cache.minimum", probes.find_minimum)
        self._record("cache.output", probes.find_output)
        self._record("cache.last_prompt_only", probes.find_last_prompt_only)
        self._record("cache.first", probes.find_first)
        if probes.rule == "breakpoint":
            self._record("cache.lookback", probes.find_lookback)
        if lifetime:
            self._record("cache.ttl", lambda: probes.find_lifetime(lifetime))
        else:
            findings.left_out["cache.ttl"] = "it takes time, so ask for it with --lifetime"

    def _explain_no_hits(self) -> None:
        """Record that the endpoint has no cache, or that it does not report on one."""
        results = self.prober.results
        quirks = self.start.quirks
        if any(map(holdout.reports_cached, results)):
            largest = max(call.prompt for call in results)
            needs = "" if quirks.cache_control else "; Claude needs quirks.cache_control"
            self.findings.add("cache.rule", "none", f"no hit on up to {largest:,} tokens{needs}")
        else:
            hint = quirks.cached_count_hint or (
                "vLLM needs --enable-prompt-tokens-details, and SGLang --enable-cache-report"
            )
            self.findings.left_out["cache.rule"] = f"the endpoint reports no cached tokens. {hint}"

    def _record(self, key: str, probe: Callable[[], Measured]) -> None:
        """Run one probe, and keep its answer under `key`, or else the reason that it has none."""
        note(f"Probing {key}")
        try:
            self.findings.add(key, *probe())
        except Undetermined as reason:
            self.findings.left_out[key] = str(reason)
