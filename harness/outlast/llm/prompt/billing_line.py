"""Takes the billing line out of a request of Claude Code, which would look like a cache break."""

import re
from dataclasses import replace

from outlast.llm.prompt.messages import Message, Request

_BILLING_LINE = re.compile(r"x-anthropic-billing-header:( *[\w-]+=[^;\n]*;?)*\s*")


def split_billing_line(request: Request) -> tuple[Request, str]:
    """Return the request without the billing line that opens its system prompt, and that line."""
    if not request.system_length:
        return request, ""
    system = request.messages[0]
    first_text, _ = system.parts[0]
    line = _BILLING_LINE.match(first_text)
    if not line:
        return request, ""
    content = system.body["content"]
    first_part, *parts = content if isinstance(content, list) else [None]
    if remaining_text := first_text[line.end() :]:
        fields = first_part if isinstance(first_part, dict) else {"type": "text"}
        parts.insert(0, fields | {"text": remaining_text})
    messages = (Message.of(system.body | {"content": parts}), *request.messages[1:])
    return replace(request, messages=messages), line[0].strip()
