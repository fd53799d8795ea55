"""Forecasts the pass in which a server summarises a history, before the pass that answers."""

from outlast.llm.prompt.compaction import SummaryPass
from outlast.llm.prompt.usage import Usage
from outlast.llm.simulator.cache import NO_HINTS, CacheHints, Forecast, Simulator
from outlast.llm.simulator.edits.editor import EditedRequest, ServerCompaction
from outlast.llm.simulator.rules import CacheDecision


def forecast_passes(
    simulator: Simulator, edited: EditedRequest, now: float, hints: CacheHints
) -> tuple[SummaryPass | None, Forecast]:
    """Returns the forecasts for a call's compaction, if it has one, and for the pass that answers.

    In a call that ends with its compaction, the second has no tokens, and caches nothing.
    """
    compaction = edited.compaction
    summary = summary_pass(simulator, compaction, now, hints) if compaction else None
    forecast = simulator.read(edited.request, now, hints)
    if compaction and compaction.ends_call:
        forecast = Forecast(0, 0, 0, 0, None, forecast.scope, forecast.tokens, CacheDecision())
    return summary, forecast


def summary_pass(
    simulator: Simulator, compaction: ServerCompaction, now: float, hints: CacheHints = NO_HINTS
) -> SummaryPass:
    """Returns the forecast for a compaction, and caches its prompt for the pass that follows."""
    if compaction.reads_cache:
        forecast = simulator.read(compaction.source, now, hints)
        simulator.write(forecast, None, now)
        return SummaryPass(compaction.block, forecast.usage(compaction.summary_tokens))
    size = round(simulator.counter.size(compaction.source) * hints.scale)
    return SummaryPass(compaction.block, Usage(size, 0, 0, compaction.summary_tokens))
