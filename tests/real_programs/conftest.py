"""These tests run real agents and proxies, so they refuse to run where there is a network."""

import pytest

from real_programs.isolated import is_isolated


@pytest.fixture(autouse=True, scope="session")
def _only_in_isolation():
    if not is_isolated():
        pytest.exit("Run these tests with `make test-agents`, which cuts off the network.", 2)
