"""Prices the requests that an agent sent on the trial's provider, and writes them to the ledger."""

from dataclasses import replace
from typing import Any

from outlast.bench.context.context import Context
from outlast.bench.context.items import Verbatim
from outlast.bench.context.render import Renderer
from outlast.bench.external.process import ProgramFailed
from outlast.bench.plugins.built_in.agent_tool_results import LIFETIMES
from outlast.bench.runner.agents.server import AgentCall
from outlast.bench.runner.call_spec import ModelRoute
from outlast.bench.runner.caller import Caller
from outlast.bench.runner.channel import Channel
from outlast.io.read.fields import as_dict, as_str, at
from outlast.llm.prompt.messages import MARKERS, Message, Request, Tools
from outlast.llm.prompt.validity import marker_holders
from outlast.llm.protocols.parts import without
from outlast.llm.simulator.cache import CacheHints

# Besides its cache parameters, these of an agent's parameters decide what is cached.
_KEPT_PARAMS = ("tool_choice", "cache_control", "prompt_cache_options")


class AgentChannel(Channel):
    """A channel whose calls send the request that was last passed to `take`, not a context.

    `model` is the model that the agent was told it has, and stands for the provider's.
    """

    def __init__(self, name: str, caller: Caller, model: str) -> None:
        super().__init__(name, caller, writes_messages=True)
        self._model = model
        self._salt = f"{self.plan.start.salt}\n"
        self._salting_renderer = Renderer(self.plan.start.salt)
        self._taken = Request(())
        self._is_from_claude_api = False
        self.lacks_markers = False
        """Whether the last request that was taken goes uncached, because it has no marker."""

    def take(self, call: AgentCall) -> int:
        """Make the agent's request the next one to send, and return its size in tokens."""
        request = call.request
        self._is_from_claude_api = call.api == "anthropic"
        holders = (request.params, *marker_holders(request))
        if markers := [
            holder["cache_control"] for holder in holders if at(holder, "cache_control")
        ]:
            # A request may mix lifetimes. That of its last marker covers the most tokens.
            self.cache_lifetime = LIFETIMES["1h" if at(markers[-1], "ttl") == "1h" else "5m"]
        needs_markers = self.route.provider.quirks.cache_control
        self.lacks_markers = self._is_from_claude_api and needs_markers and not markers
        if self._is_from_claude_api and not needs_markers:
            request = _without_markers(request)
        self._taken = self._salted(request)
        return round(self.counter.size(self._as_text(self._taken)) * self.step.scale)

    def _render(self, context: Context, route: ModelRoute, output_limit: int) -> Request:
        taken = self._taken
        request = route.dialect.request(taken.messages, taken.tools, output_limit)
        kept = {name: taken.params[name] for name in _KEPT_PARAMS if taken.params.get(name)}
        params = {**request.params, **taken.cache_params, **kept}
        if taken.params.get("model", self._model) == self._model or route is not self.route:
            params["model"] = request.params["model"]
        # On Claude's own API an agent places its markers itself, and pays if it places none.
        is_as_sent = self._is_from_claude_api and route.provider.quirks.cache_control
        request = replace(taken if is_as_sent else request, params=params)
        if fault := route.dialect.fault(request):
            raise ProgramFailed(f"sent a request with {fault}. The provider would refuse it")
        return request

    def _without_write(
        self, context: Context, request: Request, route: ModelRoute, hints: CacheHints
    ) -> tuple[Request, CacheHints]:
        if self._is_from_claude_api and route.provider.quirks.cache_control:
            return request, hints  # It has only the markers that the agent placed.
        reading, hints = super()._without_write(context, request, route, hints)
        return replace(reading, params={**reading.params, **request.cache_params}), hints

    def _content(self, context: Context) -> tuple[tuple[Message, ...], Tools | None]:
        return self._taken.messages, self._taken.tools

    def _salted(self, request: Request) -> Request:
        """Return the request with the trial's salt where every other arm's has it."""
        first, *later = request.messages
        opening = self._salting_renderer.messages(Context((Verbatim(first.text, message=first),)))
        tools = request.tools
        if tools and (function := as_dict(tools.body[0], "function")):
            salted = function | {"description": self._salt + as_str(function.get("description"))}
            tools = Tools.of([tools.body[0] | {"function": salted}, *tools.body[1:]])
        return Request((*opening, *later), tools, request.params)


def _without_markers(request: Request) -> Request:
    """Return a request of Claude's API as it would be written for a provider with no markers."""

    def unmarked(holder: Any) -> Any:
        if not isinstance(holder, dict):
            return holder
        lists = {
            name: [*map(unmarked, holder[name])]
            for name in ("content", "tool_calls")
            if isinstance(holder.get(name), list)
        }
        return without(holder, *MARKERS) | lists

    messages = [Message.of(unmarked(m.body)) if m.has_marker else m for m in request.messages]
    tools = Tools.of(request.tools.unmarked) if request.tools else None
    params = without(request.params, *MARKERS, "prompt_cache_options")
    return Request(tuple(messages), tools, params)
