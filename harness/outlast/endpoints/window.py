"""Holding calls to the context window."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from outlast.endpoints.base import Answer, Call, Endpoint

_SO_FAR = Answer()


@dataclass(frozen=True)
class WindowedEndpoint:
    """Holds back a call that is not expected to fit, and marks one that turns out not to."""

    inner: Endpoint
    limit: int
    expected: Callable[[int], int]
    """From our count of a prompt to the endpoint's."""

    def send(self, call: Call) -> Answer:
        answer = self._checked(_SO_FAR, self.expected(call.forecast.prompt_tokens), call)
        if answer.status == "ok":
            answer = self.inner.send(call)
        return self._checked(answer, answer.usage.context_tokens or 0, call)

    def _checked(self, answer: Answer, prompt: int, call: Call) -> Answer:
        allowance = call.request.output_limit or 0
        if answer.status != "ok" or prompt + allowance <= self.limit:
            return answer
        error = f"a prompt of {prompt:,} tokens and a reply of {allowance:,} exceed {self.limit:,}"
        return replace(answer, status="exhausted", error=error)
