"""A spot check of `support` on a small real model that can call tools."""

from pathlib import Path

from engine.llama import TOOL_CALLER, serving

CLEARS = "clear-tool-results:trigger=2,keep=1,at_least=0"
KEEPS = str(Path(__file__).with_name("keep_codes.py"))


def test_it_tells_clearing_results_from_keeping_their_values(play):
    flags = ("--turns", 10, "--spot-check", 6, "--model", TOOL_CALLER)
    with serving(TOOL_CALLER) as url:
        played = play("support", "llama-cpp", *flags, arms=(CLEARS, KEEPS), url=url)
    clears, keeps = (played.trials[arm]["spot_check"] for arm in (CLEARS, KEEPS))
    assert clears["steps"] == keeps["steps"] == 6
    assert clears["result"] == "worse"
    assert keeps["result"] == "unsettled"
    assert keeps["agreed"] - clears["agreed"] >= 4
