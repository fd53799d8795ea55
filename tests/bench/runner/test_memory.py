"""The command collects garbage seldom, so a finished trial must be freed without a collection."""

import gc

import outlast
from outlast.llm.simulator.cache import Simulator


def simulators():
    return sum(type(each) is Simulator for each in gc.get_objects())


def test_a_finished_trial_leaves_no_cache_in_memory():
    gc.collect()
    before = simulators()
    gc.disable()
    try:
        outlast.run("smoke", arm=["prefix", "claude-code"], provider="anthropic")
        assert simulators() == before
    finally:
        gc.enable()
