"""Models how a provider's server edits a history before its model and its cache see it.

`editor` applies the edits that a request asks for, with `clearing` for Anthropic's two kinds of
clearing. `passes` forecasts what a compaction itself costs. Simulated runs, the forecasts of live
runs and `outlast serve` all use this one model.
"""
