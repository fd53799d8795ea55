"""Works out what other users keep cached, in a scenario with `shared_prompt`.

They play the same scenario without an arm. So they share its tools and system prompt as scripted,
up to the first text that differs between conversations or calls.
"""

from collections.abc import Iterator, Sequence

from outlast.bench.context.context import Context
from outlast.bench.context.render import Renderer
from outlast.bench.context.system import Section, Varies
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.prompt.counting import TokenCounter
from outlast.llm.prompt.messages import Request
from outlast.llm.prompt.prompt import Prompt
from outlast.llm.prompt.tokenizers import TOKEN_BYTES
from outlast.llm.providers.profile import CacheRule
from outlast.llm.simulator.shared import SharedPrefix


class SharedOpenings:
    """Finds the shared prefix at each step. It is worked out again only if the opening changes."""

    def __init__(self, salt: str, counter: TokenCounter) -> None:
        self._salt = salt
        self._counter = counter
        self._last: tuple[object, SharedPrefix] | None = None

    def at(self, step: ScriptStep, cache: CacheRule) -> SharedPrefix | None:
        """Return what other users keep cached for this step's call, or None if nobody does."""
        if (tools := step.shared_tools) is None:
            return None
        key = (step.system, tools, cache.first)
        if self._last is None or self._last[0] != key:
            scripted = self.prompt_of(Context(sections=step.system, tools=tools.defined), cache)
            unchanging = Context(tools=tools.unchanging).with_system(_unchanging_text(step.system))
            common = scripted.tokens.shared_with(self.prompt_of(unchanging, cache).tokens)
            size = min(common // TOKEN_BYTES, scripted.opening_size)
            ends = tuple(end for end in scripted.ends if end <= size)
            self._last = key, SharedPrefix(scripted.tokens.first(size), ends)
        return self._last[1]

    def prompt_of(self, context: Context, cache: CacheRule) -> Prompt:
        """Return a context's tokens, in the order in which this cache reads them."""
        renderer = Renderer(self._salt)
        request = Request(renderer.messages(context), renderer.tools(context))
        return Prompt(self._counter, tools_first=cache.first == "tools").show(request)


def _unchanging_text(sections: Sequence[Section]) -> str:
    """Return the system prompt up to its first part that varies."""
    texts = []
    for section in sections:
        texts.append("".join(_unchanging_fragments(section)))
        if section.volatility > Varies.NEVER:
            break
    return "\n\n".join(texts)


def _unchanging_fragments(section: Section) -> Iterator[str]:
    if section.varies > Varies.NEVER:
        return
    for part in section.parts:
        if isinstance(part, str):
            yield part
            continue
        yield from _unchanging_fragments(part)
        if part.volatility > Varies.NEVER:
            return
