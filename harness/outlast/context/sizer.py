"""The size of the prompt that a context makes."""

from outlast.context.context import Context
from outlast.context.render import Renderer
from outlast.wire.counting import Counter
from outlast.wire.messages import Message, Request, shared_length


class Sizer:
    """Asked several times a call, about contexts that mostly share their start with the last."""

    def __init__(self, renderer: Renderer, counter: Counter) -> None:
        self._renderer, self._counter = renderer, counter
        self._last: tuple[Context | None, int] = (None, 0)
        self._messages: tuple[Message, ...] = ()
        self._totals = [0]

    def __call__(self, context: Context) -> int:
        if context is self._last[0]:
            return self._last[1]
        messages, tools = self._renderer.messages(context), self._renderer.tools(context)
        if not context.items:
            return self._counter.size(Request(messages, tools))
        same = shared_length(self._messages, messages)
        del self._totals[same + 1 :]
        for message in messages[same:]:
            self._totals.append(self._totals[-1] + self._counter.message(message).size)
        self._messages = messages
        self._last = (context, self._totals[-1] + self._counter.size(Request((), tools)))
        return self._last[1]
