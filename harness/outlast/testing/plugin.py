"""Every pytest run on the machine loads this, so it imports nothing until the fixture is used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from outlast.testing.endpoint import ScriptedEndpoint


def pytest_configure(config: pytest.Config) -> None:
    about = "outlast(provider=None, context_limit=None): what outlast_endpoint simulates"
    config.addinivalue_line("markers", about)


@pytest.fixture
def outlast_endpoint(request: pytest.FixtureRequest) -> "Iterator[ScriptedEndpoint]":
    """A simulated model at `base_url`, with `reply`, `explain` and `assert_no_breaks`."""
    from outlast.testing.endpoint import scripted_endpoint

    marks = request.node.get_closest_marker("outlast") or pytest.mark.outlast.mark
    with scripted_endpoint(*marks.args, **marks.kwargs) as endpoint:
        yield endpoint
