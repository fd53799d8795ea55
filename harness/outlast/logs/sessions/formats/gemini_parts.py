"""Reads the message parts and token counts of Gemini's API, which Gemini CLI and Qwen Code log."""

from dataclasses import replace
from typing import Any

from outlast.io.read.fields import Record, as_dict, objects
from outlast.llm.prompt.usage import Usage
from outlast.logs.sessions.fields import count, text


def text_of_parts(parts: Any) -> str:
    """Returns the text among the parts of a Gemini message, without the model's thoughts."""
    if not isinstance(parts, list):
        return text(parts)
    return text([part.get("text") for part in objects(parts) if not part.get("thought")])


def tool_result_text(part: Record) -> str:
    """Returns the output or error in a `functionResponse` part."""
    response = as_dict(part, "functionResponse", "response")
    return text(response.get("output", response.get("error", response or None)))


def usage_from_counts(
    prompt: Any, cached: Any, output: Any, thoughts: Any, total: Any, tool: Any
) -> Usage:
    """Builds usage from Gemini's token counts.

    Behind some APIs the output count includes the thoughts, and behind others it does not. The
    total shows which. `tool` counts what the server's own tools fed to the model. That is billed
    beside the prompt, and is not sent again.
    """
    if not (sent := count(prompt)):
        return Usage()
    total_tokens, prompt_tokens = count(total) or 0, sent + (count(tool) or 0)
    if 0 < total_tokens < prompt_tokens + (count(output) or 0):
        prompt_tokens = sent  # The total shows that the prompt's count has the tool tokens already.
    output_tokens = (count(output) or 0) + (count(thoughts) or 0)
    if total_tokens > prompt_tokens:
        output_tokens = min(output_tokens, total_tokens - prompt_tokens)
    usage = Usage(prompt_tokens, count(cached) or 0, None, output_tokens, count(thoughts))
    return usage if prompt_tokens == sent else replace(usage, last_pass_tokens=sent)
