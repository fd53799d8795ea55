"""Provides the pytest fixture `outlast_endpoint`, which checks an agent's use of its cache.

The fixture is a simulated model on a local port. Every pytest run on the machine loads this module,
so it imports the rest of Outlast only when the fixture is used.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from outlast.llm.server.app import ServedCall
    from outlast.llm.server.model import ReplyScript, ScriptedReply


def pytest_configure(config: pytest.Config) -> None:
    """Register the `outlast` marker."""
    description = "outlast(provider=None, context_limit=None): what outlast_endpoint simulates"
    config.addinivalue_line("markers", description)


@pytest.fixture
def outlast_endpoint(request: pytest.FixtureRequest) -> "Iterator[ScriptedEndpoint]":
    """A simulated model at `base_url`, with `reply`, `explain` and `assert_no_breaks`."""
    marker = request.node.get_closest_marker("outlast") or pytest.mark.outlast.mark
    with scripted_endpoint(*marker.args, **marker.kwargs) as endpoint:
        yield endpoint


@dataclass(repr=False)
class ScriptedEndpoint:
    """A running simulated model, whose replies a test can script and whose calls it can check."""

    base_url: str
    """The address to give the agent. It ends in /v1, which Anthropic's clients want left off."""
    _provider: str | Path | None
    _script: "ReplyScript"
    _served: "list[ServedCall]"

    def reply(self, *replies: "ScriptedReply") -> None:
        """Give the next calls these replies, one each. After those, they get filler.

        A reply is text, a tool call such as {"name": "read", "arguments": {"path": "a.py"}}, or a
        list of those.
        """
        self._script.add(*replies)

    @property
    def requests(self) -> list[dict[str, Any]]:
        """The body of each call so far that was answered."""
        return [call["request"] for call in self._trace()]

    def explain(self, **keywords: Any) -> dict[str, Any]:
        """Return what `outlast.explain` says of the calls so far. It takes the same keywords."""
        from outlast.commands.explain import explain

        return explain(self._trace(), **{"provider": self._provider, **keywords})

    def assert_no_breaks(self, allow: str | Sequence[str] = ()) -> None:
        """Fail if a call changed what an earlier one sent, unless for a cause in `allow`."""
        from outlast.commands.explain import explain
        from outlast.io.write.formatting import plural

        __tracebackhide__ = True
        if not self._trace():
            raise AssertionError(f"No call was answered at {self.base_url}. Point the agent at it.")
        report = explain.result(
            self._trace(), provider=self._provider, fail_on="break", allow=allow
        ).data()
        if not (report["appends"] or report["breaks"]):
            raise AssertionError(
                f"Of {plural(report['requests'], 'request')}, none continues another, so nothing "
                "was tested. Let the agent make two calls or more in one conversation."
            )
        if not report["passed"]:
            allowed = (allow if isinstance(allow, str) else ",".join(allow)).lower().split(",")
            allowed_causes = {cause.strip() for cause in allowed}
            breaks = [entry for entry in report["breaks"] if entry["cause"] not in allowed_causes]
            raise AssertionError("\n".join(_failure_lines(breaks, report["requests"])))

    def _trace(self) -> list[dict[str, Any]]:
        """Return the answered calls in the order sent, as a trace that `explain` can read."""
        answered = (call for call in self._served if call.status == HTTPStatus.OK)
        return [
            {"request": call.request, "response": call.response, "time": call.time}
            for call in sorted(answered, key=lambda call: call.time)
        ]


@contextmanager
def scripted_endpoint(
    provider: str | Path | None = None, context_limit: int | str | None = None
) -> Iterator[ScriptedEndpoint]:
    """Serve a simulated model in the background until the block ends."""
    from outlast.io.read.numbers import parse_count
    from outlast.llm.providers.load import load_provider
    from outlast.llm.server.app import make_app
    from outlast.llm.server.listening import in_background
    from outlast.llm.server.model import ReplyScript

    script = ReplyScript()
    limit = None if context_limit is None else parse_count(context_limit)
    served: list[ServedCall] = []
    app = make_app(
        load_provider(provider), context_limit=limit, script=script, on_call=served.append
    )
    with in_background(app) as address:
        yield ScriptedEndpoint(f"{address}/v1", provider, script, served)


def _failure_lines(breaks: list[dict[str, Any]], requests: int) -> Iterator[str]:
    """Yield the lines of the assertion's message, which shows the first break of each cause."""
    from outlast.diagnosis.explain.causes.catalogue import Cause
    from outlast.diagnosis.explain.display import both_sides, where
    from outlast.io.write.formatting import plural, whole

    causes = [*dict.fromkeys(entry["cause"] for entry in breaks)]
    yield f"{whole(len(breaks))} of {plural(requests, 'request')} broke the prompt cache."
    for cause in causes:
        first = next(entry for entry in breaks if entry["cause"] == cause)
        place = where(first["section"], first["message"])
        yield f"requests[{first['request']}]: {cause}, in {place}"
        yield from both_sides(Cause(cause), first["before"], first["after"])
        yield f"  fix:    {first['advice']}"
    yield f"If that is intended, pass allow={[*map(str, causes)]}."
