"""A call has the lifetime of the majority of the tokens that it writes."""

import pytest

from outlast.llm.prompt.usage import Usage, cache_lifetime


@pytest.mark.parametrize("previous", [None, "5m", "1h"])
@pytest.mark.parametrize(
    ("written_1h", "lifetime"), [(None, "5m"), (1, "5m"), (500, "5m"), (501, "1h"), (1000, "1h")]
)
def test_the_majority_of_written_tokens_decides(written_1h, lifetime, previous):
    usage = Usage(cache_write_tokens=1000, cache_write_1h_tokens=written_1h)
    assert cache_lifetime(usage, previous) == lifetime


@pytest.mark.parametrize("previous", [None, "5m", "1h"])
@pytest.mark.parametrize("written", [None, 0])
def test_a_call_that_writes_nothing_keeps_the_previous_lifetime(written, previous):
    assert cache_lifetime(Usage(cache_write_tokens=written), previous) == previous
