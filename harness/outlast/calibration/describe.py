"""A calibration in words."""

from tabulate import tabulate

from outlast.calibration.holdout import HoldoutCheck, PredictedAndMeasured
from outlast.calibration.profile import one_line, shown
from outlast.calibration.survey import Calibration

# Beyond this, a forecast may rank arms wrongly.
TOLERANCE = 0.03


def describe(result: Calibration) -> str:
    found = result.found
    rows = [(key, shown(value), found.evidence[key]) for key, value in found.values.items()]
    rows += [(key, "?", one_line(why)) for key, why in found.left_out.items()]
    headers = ("setting", "value", "evidence")
    parts = [tabulate(rows, headers, disable_numparse=True, maxcolwidths=[None, None, 80])]
    if result.check:
        parts.append(_checked(result.check))
    cost = f"${result.spent.cost:.4f}" if result.profile.get("prices") or result.spent.cost else "?"
    if cost != "?" and "cache.rule" not in found.values:
        cost = f"at most {cost}"
    parts.append(f"Calls: {result.calls}. Tokens: {result.spent.tokens:,}. Cost: {cost}.")
    return "\n\n".join(parts)


def doubts(result: Calibration) -> list[str]:
    """Each gives what was seen, its likely cause, and the next step."""
    check, cache, found = result.check, result.profile.get("cache", {}), []
    if "rule" not in cache or (cache["rule"] != "none" and "block" not in cache):
        found.append(
            "The cache was not fully measured, so runs will fill the gaps from the generic "
            "profile. Do not rely on their forecast of cached tokens."
        )
    if check and abs(check.prompt.error) > TOLERANCE:
        found.append(
            f"The profile's prompt counts were off by {check.prompt.error:+.1%} on new calls. The "
            "model's tokenizer differs from ours by more than a scale: name it with --tokenizer."
        )
    if check and check.cached and abs(check.cached.error) > TOLERANCE:
        found.append(
            "The profile mispredicted the cached tokens of new calls. The cache misses by chance, "
            "is shared with other traffic, or follows another rule. Calibrate again to tell which."
        )
    return found


def _checked(check: HoldoutCheck) -> str:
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
