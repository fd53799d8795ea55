"""Finds the script's items in the request that an agent sent, so that it can be audited.

An agent numbers a file's lines, wraps a result and trims a message. An item whose every line is
still there, in order, is the script's own item. Anything else is the agent's text.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from outlast.bench.context.context import Context, Tool
from outlast.bench.context.items import FileEdit, Item, Note, Reply, ToolCall
from outlast.bench.context.system import Section
from outlast.bench.runner.agents.texts import holds_lines, unwrapped, without_mentions
from outlast.io.read.fields import as_dict, as_str
from outlast.llm.prompt.difference import canonical
from outlast.llm.prompt.messages import Message, Request

_SCRIPTED_ID = re.compile(r"call_\d+r*_\d+")


@dataclass
class _IssuedCall:
    """A tool call that the model has made, and how it looks while the agent leaves it whole."""

    item: ToolCall
    signature: tuple[str, str]
    """The name and the canonical arguments with which the model made it."""
    arguments: str | None
    result: str | None
    """Either of these is None while it is up to the agent, and has not been seen yet."""


class PromptReader:
    """Reads the requests of one conversation as contexts of the script's items."""

    def __init__(self, *, is_coding_agent: bool) -> None:
        self._is_coding_agent = is_coding_agent
        self._calls: dict[str, _IssuedCall] = {}
        """The issued calls, by our id and by any other id that the agent has given them."""
        self._messages: list[Item] = []
        """The script's items other than tool calls that the model made."""
        self._items: dict[tuple[str, str, int], Item] = {}
        """The item that each message was read as. The audit follows items by their identity."""
        self._uses_scripted_system: bool | None = False if is_coding_agent else None

    def expect_messages(self, items: Iterable[Item]) -> None:
        self._messages += items

    def expect_call(self, item: ToolCall, name: str, arguments: str) -> None:
        """Take in a tool call of the script, which the model made with this name and arguments."""
        signature = (name, canonical(arguments))
        if self._is_coding_agent:
            # Its own tool words an edit's result, and may fill in default arguments.
            result = None if isinstance(item, FileEdit) else item.text
            self._calls[item.id] = _IssuedCall(item, signature, None, result)
        else:
            self._calls[item.id] = _IssuedCall(item, signature, signature[1], item.text)

    def scripted_id(self, call_id: str, name: str, arguments: str) -> str | None:
        """Return our id of a tool call in a request, even if the agent has given it another."""
        issued = self._issued(call_id, name, arguments)
        return issued.item.id if issued else None

    def read(self, request: Request, scripted: Context, untold: Iterable[Tool]) -> Context:
        """Return the prompt that the request amounts to.

        `scripted` has the scenario's system prompt and tools. The agent has yet to be told of the
        `untold` tools, so it cannot have dropped them.
        """
        known, self._items = self._items, {}
        seen: Counter[str] = Counter()
        calls: dict[str, tuple[str, str]] = {}
        opening = request.messages[: request.system_length]
        system = "\n\n".join(message.text for message in opening)
        sections = self._sections(system, scripted)
        # An agent's own system prompt may hold a message too, as a reminder or in a summary.
        start = len(opening) if self._uses_scripted_system else 0
        for message in request.messages[start:]:
            calls |= {call_id: (name, arguments) for call_id, name, arguments in message.calls}
            call = calls.get(as_str(message.body.get("tool_call_id")))
            seen[message.key] += 1
            key = (message.key, call[1] if call else "", seen[message.key])
            if key in known:
                self._items[key] = known[key]
            elif call:
                self._items[key] = self._result(message, *call)
            elif message.text or message.reasoning:
                self._items[key] = self._as_item(message)
        tools = self._tools(request, scripted.tools, {tool.name for tool in untold})
        return replace(scripted, items=tuple(self._items.values()), sections=sections, tools=tools)

    def whole_calls(self, request: Request) -> list[Item]:
        """Return the script's tool calls whose results a request holds in full."""
        calls = {call[0]: call[1:] for message in request.messages for call in message.calls}
        results = (
            self._result(message, *calls[call_id])
            for message in request.messages
            if (call_id := as_str(message.body.get("tool_call_id"))) in calls
        )
        return [item for item in results if item.intact]

    def _issued(self, call_id: str, name: str, arguments: str) -> _IssuedCall | None:
        if call_id not in self._calls:
            inner_id = _SCRIPTED_ID.search(call_id)
            signature = (name, canonical(arguments))
            alike = (call for call in reversed(self._calls.values()) if call.signature == signature)
            issued = self._calls.get(inner_id[0] if inner_id else "") or next(alike, None)
            if issued is None:
                return None
            self._calls[call_id] = issued
        return self._calls[call_id]

    def _result(self, message: Message, name: str, arguments: str) -> Item:
        """Return the script's tool call if it is whole, and otherwise what is left of it."""
        issued = self._issued(as_str(message.body["tool_call_id"]), name, arguments)
        if issued is None:
            return self._as_item(message)
        if issued.arguments is None:
            issued.arguments = canonical(arguments)
        if issued.result is None:
            issued.result = message.text
        item, text = issued.item, unwrapped(message.text)
        has_result = holds_lines(text, issued.result)
        has_arguments = canonical(arguments) == issued.arguments
        if has_result and has_arguments:
            return item
        return replace(
            item,
            text=item.text if has_result else text,
            arguments=item.arguments if has_arguments else arguments,
        )

    def _as_item(self, message: Message) -> Item:
        """Return a message as an item, with the exact text of what it holds in another layout."""
        text = message.text
        restored = [
            item.text
            for item in self._messages
            if item.text not in text
            and (holds_lines(text, item.text) or holds_lines(text, without_mentions(item.text)))
        ]
        text = "\n".join([text, *dict.fromkeys(restored)])
        if message.role == "assistant":
            return Reply(text, reasoning=message.reasoning)
        return Note(text)

    def _sections(self, system: str, scripted: Context) -> tuple[Section, ...]:
        """Return the system prompt to audit. An agent that never took the script's has its own."""
        is_whole = holds_lines(system, scripted.system)
        if self._uses_scripted_system is None:
            self._uses_scripted_system = is_whole
        if not self._uses_scripted_system or system.strip() == scripted.system.strip():
            return scripted.sections
        return scripted.with_system(f"{system}\n{scripted.system}" if is_whole else system).sections

    def _tools(
        self, request: Request, tools: tuple[Tool, ...], untold: set[str]
    ) -> tuple[Tool, ...]:
        """Return the scenario's tools that were sent. Libraries rewrite schemas, which is fine."""
        if self._is_coding_agent:
            return tools
        functions = (
            [as_dict(tool, "function") for tool in request.tools.body] if request.tools else []
        )
        sent = {as_str(tool.get("name")): as_str(tool.get("description")) for tool in functions}
        return tuple(
            tool if tool.name in untold else replace(tool, description=sent[tool.name])
            for tool in tools
            if tool.name in untold or tool.name in sent
        )
