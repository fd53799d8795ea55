"""Turns the context managers of agent frameworks into arms.

There is one adapter for each framework, with an `as_arm` function. Each needs the package extra of
the same name, such as `outlast[langchain]`.
"""

from collections.abc import Iterator
from contextlib import contextmanager

TOOLS_CHANGED_ADVICE = (
    "changes which tools are offered. That is not measured: the script's tools are sent."
)


@contextmanager
def requires_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional library, so that a failure says which extra to install."""
    try:
        yield
    except ImportError as error:
        fix = f"Install what this adapter needs with: pip install 'outlast[{extra}]'"
        raise ModuleNotFoundError(f"{error}. {fix}", name=error.name) from None
