"""Arms made of frameworks' own context managers. Each module needs the extra of its name."""

from collections.abc import Iterator
from contextlib import contextmanager

OTHER_TOOLS = "changes which tools are offered. That is not measured: the script's tools are sent."


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the imports of an optional library."""
    try:
        yield
    except ImportError as error:
        fix = f"Install what this adapter needs with: pip install 'outlast[{extra}]'"
        raise ModuleNotFoundError(f"{error}. {fix}", name=error.name) from None
