"""The pytest fixture `outlast_endpoint`: a simulated model that checks an agent's use of its cache.

Every pytest run on the machine loads this module, so it imports the rest of Outlast only when the
fixture is used.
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
    about = "outlast(provider=None, context_limit=None): what outlast_endpoint simulates"
    config.addinivalue_line("markers", about)


@pytest.fixture
def outlast_endpoint(request: pytest.FixtureRequest) -> "Iterator[ScriptedEndpoint]":
    """A simulated model at `base_url`, with `reply`, `explain` and `assert_no_breaks`."""

    marks = request.node.get_closest_marker("outlast") or pytest.mark.outlast.mark
    with scripted_endpoint(*marks.args, **marks.kwargs) as endpoint:
        yield endpoint


@dataclass(repr=False)
class ScriptedEndpoint:
    base_url: str
    """It ends in /v1, which Anthropic's clients want left off."""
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
        """What `outlast.explain` says of those calls. It takes the same keywords."""
        from outlast.commands import explain

        return explain(self._trace(), **{"provider": self._provider, **keywords})

    def assert_no_breaks(self, allow: str | Sequence[str] = ()) -> None:
        """Fail if a call changed what an earlier one sent, unless for a cause in `allow`."""
        from outlast.commands import explain
        from outlast.io.write.figures import plural

        __tracebackhide__ = True
        if not self._trace():
            raise AssertionError(f"No call was answered at {self.base_url}. Point the agent at it.")
        found = explain.result(
            self._trace(), provider=self._provider, fail_on="break", allow=allow
        ).data()
        if not (found["appends"] or found["breaks"]):
            raise AssertionError(
                f"Of {plural(found['requests'], 'request')}, none continues another, so nothing "
                "was tested. Let the agent make two calls or more in one conversation."
            )
        if not found["passed"]:
            allowed = (allow if isinstance(allow, str) else ",".join(allow)).lower().split(",")
            breaks = [b for b in found["breaks"] if b["cause"] not in map(str.strip, allowed)]
            raise AssertionError("\n".join(_described(breaks, found["requests"])))

    def _trace(self) -> list[dict[str, Any]]:
        answered = (call for call in self._served if call.status == HTTPStatus.OK)
        return [
            {"request": call.request, "response": call.response, "time": call.time}
            for call in sorted(answered, key=lambda call: call.time)
        ]


@contextmanager
def scripted_endpoint(
    provider: str | Path | None = None, context_limit: int | str | None = None
) -> Iterator[ScriptedEndpoint]:
    from outlast.io.read.numbers import parse_count
    from outlast.llm.providers.load import load_provider
    from outlast.llm.server.app import make_app
    from outlast.llm.server.listening import in_background
    from outlast.llm.server.model import ReplyScript

    script, limit = ReplyScript(), None if context_limit is None else parse_count(context_limit)
    served: list[ServedCall] = []
    app = make_app(
        load_provider(provider), context_limit=limit, script=script, on_call=served.append
    )
    with in_background(app) as address:
        yield ScriptedEndpoint(f"{address}/v1", provider, script, served)


def _described(breaks: list[dict[str, Any]], requests: int) -> Iterator[str]:
    """The first break of each cause."""
    from outlast.diagnosis.explain.causes.catalogue import Cause
    from outlast.diagnosis.explain.display import both_sides, where
    from outlast.io.write.figures import plural, whole

    causes = [*dict.fromkeys(each["cause"] for each in breaks)]
    yield f"{whole(len(breaks))} of {plural(requests, 'request')} broke the prompt cache."
    for cause in causes:
        first = next(each for each in breaks if each["cause"] == cause)
        place = where(first["section"], first["message"])
        yield f"requests[{first['request']}]: {cause}, in {place}"
        yield from both_sides(Cause(cause), first["before"], first["after"])
        yield f"  fix:    {first['advice']}"
    yield f"If that is intended, pass allow={[*map(str, causes)]}."
