"""Forecasts the pass in which a server summarises a history, before the pass that answers."""

from outlast.llm.prompt.compaction import SummaryPass
from outlast.llm.prompt.usage import Usage
from outlast.llm.simulator.cache import NO_HINTS, CacheHints, Simulator
from outlast.llm.simulator.edits.editor import Compaction


def summary_pass(
    simulator: Simulator, compaction: Compaction, now: float, logged: CacheHints = NO_HINTS
) -> SummaryPass:
    """Returns the forecast for a compaction, and caches its prompt for the pass that follows."""
    if compaction.reads_cache:
        forecast = simulator.read(compaction.source, now, logged)
        simulator.write(forecast, None, now)
        return SummaryPass(compaction.block, forecast.usage(compaction.summary_tokens))
    size = round(simulator.counter.size(compaction.source) * logged.scale)
    return SummaryPass(compaction.block, Usage(size, 0, 0, compaction.summary_tokens))
