"""Describes a calibration for the terminal: what was found, and what is doubtful."""

from tabulate import tabulate

from outlast.calibration.holdout import HoldoutCheck, PredictedAndMeasured
from outlast.calibration.profile import inline_yaml, one_line
from outlast.calibration.survey import Calibration

# With a relative error beyond this, a forecast may rank arms wrongly.
TOLERANCE = 0.03


def describe(result: Calibration) -> str:
    """The findings with their evidence, the check on new calls, and what it all cost."""
    findings = result.findings
    rows = [
        (key, inline_yaml(value), findings.evidence[key]) for key, value in findings.values.items()
    ]
    rows += [(key, "?", one_line(reason)) for key, reason in findings.left_out.items()]
    headers = ("setting", "value", "evidence")
    parts = [tabulate(rows, headers, disable_numparse=True, maxcolwidths=[None, None, 80])]
    if result.check:
        parts.append(_check_table(result.check))
    parts.append(f"Calls: {result.calls}. Tokens: {result.spent.tokens:,}. Cost: {_cost(result)}.")
    return "\n\n".join(parts)


def profile_warnings(result: Calibration) -> list[str]:
    """Warnings about the profile. Each gives what was seen, its likely cause and the next step."""
    check = result.check
    cache = result.profile.get("cache", {})
    warnings = []
    if "rule" not in cache or (cache["rule"] != "none" and "block" not in cache):
        warnings.append(
            "The cache was not fully measured, so runs will fill the gaps from the generic "
            "profile. Do not rely on their forecast of cached tokens."
        )
    if check and abs(check.prompt.error) > TOLERANCE:
        warnings.append(
            f"The profile's prompt counts were off by {check.prompt.error:+.1%} on new calls. The "
            "model's tokenizer differs from ours by more than a scale: name it with --tokenizer."
        )
    if check and check.cached and abs(check.cached.error) > TOLERANCE:
        warnings.append(
            "The profile mispredicted the cached tokens of new calls. The cache misses by chance, "
            "is shared with other traffic, or follows another rule. Calibrate again to tell which."
        )
    return warnings


def _cost(result: Calibration) -> str:
    if not result.profile.get("prices") and not result.spent.cost:
        return "?"
    cost = f"${result.spent.cost:.4f}"
    # An endpoint that does not report its hits may have charged less for them.
    return cost if "cache.rule" in result.findings.values else f"at most {cost}"


def _check_table(check: HoldoutCheck) -> str:
    rows = [
        _row("prompt tokens", check.prompt),
        _row("  in the worst call", check.worst_prompt),
        _row("cached tokens", check.cached),
    ]
    headers = (f"{check.calls} calls not fitted to", "predicted", "measured", "error")
    return tabulate(rows, headers, disable_numparse=True, colalign=("left", *["right"] * 3))


def _row(label: str, pair: PredictedAndMeasured | None) -> tuple[str, ...]:
    if pair is None:
        return label, "?", "?", "?"
    error = f"{pair.error:+.1%}" if pair.measured or not pair.predicted else "?"
    return label, f"{pair.predicted:,}", f"{pair.measured:,}", error
