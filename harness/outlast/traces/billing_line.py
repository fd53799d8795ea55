"""Claude Code opens its system prompt with a line that changes, and that Anthropic takes out."""

import re
from dataclasses import replace

from outlast.traces.exchange import Exchange
from outlast.wire.messages import Message

_LINE = re.compile(r"x-anthropic-billing-header:( *[\w-]+=[^;\n]*;?)*\s*")


def set_aside_billing_line(exchange: Exchange) -> None:
    """So that it does not make each request look like a break with the one before."""
    request = exchange.request
    if not request.system_length or not (line := _LINE.match(request.messages[0].parts[0][0])):
        return
    system, rest = request.messages[0].body, line.string[line.end() :]
    content = system["content"]
    parts = content[1:] if isinstance(content, list) else []
    if rest:
        first = content[0] if isinstance(content, list) else None
        parts = [(first if isinstance(first, dict) else {"type": "text"}) | {"text": rest}, *parts]
    messages = (Message.of(system | {"content": parts}), *request.messages[1:])
    exchange.request, exchange.billing_line = replace(request, messages=messages), line[0].strip()
