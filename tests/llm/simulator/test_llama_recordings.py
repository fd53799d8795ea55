"""With cl100k_base the counts are low, but the shares must hold. tests/engine checks the counts."""

from itertools import pairwise

import pytest

from support.llama_recordings import NAMES, replayed


def share(calls):
    return sum(call.cached for call in calls) / sum(call.prompt for call in calls)


@pytest.mark.parametrize("name", NAMES)
def test_the_cached_share_is_the_servers(name):
    forecasts, reported = replayed(name)
    assert share(forecasts) == pytest.approx(share(reported), abs=0.02)
    for ours, theirs in zip(forecasts, reported, strict=True):
        assert share([ours]) == pytest.approx(share([theirs]), abs=0.05)


@pytest.mark.parametrize("name", NAMES)
def test_the_same_calls_read_the_whole_of_the_prompt_before(name):
    ours, theirs = (
        [call.cached >= before.prompt for before, call in pairwise(calls)]
        for calls in replayed(name)
    )
    assert ours == theirs
