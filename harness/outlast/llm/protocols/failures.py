"""Classifies an endpoint's errors, and says what the user can do about each.

An error is `exhausted` if the prompt overflowed the context window, `retry` if it may pass, and
otherwise `fatal`. Its wording decides first, because providers disagree on statuses. The HTTP
status decides only if no wording is recognised.
"""

import html
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from outlast.io.read.fields import at
from outlast.llm.protocols.error_texts import LONGEST_SEARCHED, named_texts
from outlast.llm.protocols.overflow import named_limit, passed_limits, quoted_sizes

FailureKind = Literal["exhausted", "retry", "fatal"]

FAILURE_HEADERS = ("retry-after-ms", "retry-after", "x-should-retry", "date", "location")
TRY_LATER = "Try again later, or raise --retries."

_LONGEST_QUOTED = 500
_RETRIED_CLIENT_ERRORS = (408, 409, 425, 429, 498)
_PERMANENT_SERVER_ERRORS = (501, 505)
_FAILED_FINISHES = (
    "error", "network_error", "abort", "insufficient_system_resource",
    "model_context_window_exceeded",
)  # fmt: skip
_STOP_REASONS = (
    "choices.0.finish_reason", "stop_reason", "delta.stop_reason", "incomplete_details.reason",
    "response.incomplete_details.reason",
)  # fmt: skip
_CHECK_KEY = "Check the key, and name its environment variable with --api-key-env."
_ADD_FUNDS = "Add credit or raise the account's limit, then run again."
_CHECK_MODEL = "Name a model that it serves with --model; its /models page lists them."
_CHECK_PROFILE = "Check the profile's `body` and `quirks`; `outlast show` prints what was sent."

# Each row is a kind of failure, a pattern for the error's text, and the user's next step.
# The first row that matches decides, so a narrow pattern stands before a broad one.
_KNOWN_ERRORS: tuple[tuple[FailureKind, str, str], ...] = (
    ("retry", r"in_flight_budget", TRY_LATER),
    (
        "fatal",
        r"request too large for",
        "One request is over the account's allowance for a minute, so waiting cannot help. "
        "Raise the rate limit, or lower --context-limit.",
    ),
    (
        "fatal",
        r"insufficient.(quota|balance|credit|funds)|credit.balance|spend(ing)?.(limit|cap)"
        r"|usage.limit|exceeded_current_quota|budget.?exceeded|exceeded.?budget|billing_"
        r"|perday|per.day|daily (quota|limit)|key limit exceeded|account .{0,20}suspended"
        r"|\btoken_limit_exceeded|^1113$",
        _ADD_FUNDS,
    ),
    ("exhausted", r"context.?(length|window).?exceeded|exceed_context_size|^1261$", ""),
    ("retry", r"rate.?limit(ed|.?(error|exceeded|reached))|too many requests|per.?min", TRY_LATER),
    (
        "fatal",
        r"max_(completion_|output_)?tokens\W*(is too large|must be|\d+ cannot be greater)"
        r"(?!.*(input tokens|context length|got -\d))",
        "The model cannot write a reply this long. Shorten the scenario's replies.",
    ),
    (
        "exhausted",
        r"maximum (context|prompt) length|reduce the length of the messages|context.{0,5}overflow"
        r"|(exceed|(long|great|larg)er than|too (long|large) for).{0,60}"
        r"(context.(length|window|size|limit)|model.(token limit|len))"
        r"|context (length|window|size|limit).{0,30}exceed|context shift is disabled"
        r"|(prompt|input) (is )?too long|prompt exceeds|range of input length"
        r"|(input|prompt) (length|tokens|token count).{0,40}exceed"
        r"|\+ .?max_(new_)?tokens.{0,20}must be|max_tokens must be at least 1, got -"
        r"|(supports?|allows?|accepts?|handles?|limited to) (only |at most |up to |a maximum of )*"
        r"[\d,.]+ ?[km]? (tokens? (of )?)?(context|input|prompt)"
        r"|too many (input |prompt |total )?tokens(?!.{0,20}(wait|try again))"
        r"|(conversation|context|messages?|request|history) (is |are )?too long"
        r"|context (window |length |size )?(is )?(full|too small|limit (was |is )?reached)"
        r"|(not|n't|cannot) fit .{0,40}context|out of context|exceeds? the (max\w* )?token limit"
        r"|(prompt|input|context).{0,40}(exceed|over|above|more than).{0,40}\d ?[km]? tokens"
        r"|(上下文|输入|提示词?).{0,20}(超过|超出|过长|太长|超长)|(超过|超出).{0,20}上下文",
        "",
    ),
    (
        "fatal",
        r"enable-auto-tool-choice|tool-call-parser",
        "Start the server with --enable-auto-tool-choice and the model's --tool-call-parser, or "
        "use `tool_style: inline`.",
    ),
    ("fatal", r"requires --jinja", "Start the server with --jinja, or use `tool_style: inline`."),
    (
        "fatal",
        r"(does not|doesn't) support (tool|function)",
        "Choose a model that takes tools, or use `tool_style: inline`.",
    ),
    (
        "fatal",
        r"tools with reasoning|/v1/responses",
        "Add --api responses, or set `body: {reasoning_effort: none}` in the profile.",
    ),
    (
        "fatal",
        r"reasoning.effort",
        "Change or remove `reasoning_effort` in the profile's `body`; `openai-responses` has none.",
    ),
    (
        "fatal",
        r"reasoning_content.{0,60}(unsupported|not supported)|\]\.reasoning: .{0,20}not supported",
        "Set `quirks.reasoning_field` in the profile: `reasoning`, or `none` for a model without.",
    ),
    (
        "fatal",
        r"context_management",
        "Context editing needs its `anthropic-beta` among the profile's `headers`.",
    ),
    (
        "fatal",
        r"jinja|chat.template|roles must alternate|system message must be",
        "The server's chat template refuses this conversation. Use one that takes tools and "
        "these roles, or `tool_style: inline`.",
    ),
    (
        "fatal",
        r"use .max_completion_tokens",
        "Set `quirks: {output_limit: max_completion_tokens}` in the profile.",
    ),
    ("fatal", r"stream_options", "Run with --no-stream."),
    (
        "fatal",
        r"reasoning_content.{0,60}(passed back|missing)|missing.{0,20}reasoning_content",
        'Set `quirks: {assistant_fields: {reasoning_content: ""}}` in the profile.',
    ),
    ("fatal", r"thought_signature", "Start from the `gemini` profile, which sends a signature."),
    (
        "fatal",
        r"(invalid|incorrect).(x-)?api.key|api key not valid|authentication_error",
        _CHECK_KEY,
    ),
    (
        "fatal",
        r"model_not_found|(unknown|invalid|no such) model|not a valid model|model not exist"
        r"|model:? (\S+ )?(is |was )?(not found|does not exist)|no endpoints found",
        _CHECK_MODEL,
    ),
    ("retry", r"overloaded|slow_down|insufficient_system_resource", TRY_LATER),
)
_REFUSAL = r"invalid.(request|argument)|bad.?request|permission|not_found|content.(filter|policy)"
_STEPS_BY_STATUS = {
    401: _CHECK_KEY,
    402: _ADD_FUNDS,
    403: _CHECK_KEY,
    404: "Check --base-url, which usually ends in /v1, --api and --model.",
    405: "Check --base-url, which usually ends in /v1.",
    413: "This limit is on bytes, not tokens. Raise it on the server, or lower --context-limit.",
}


@dataclass(frozen=True)
class Failure:
    """Why a call failed, and what to do about it."""

    kind: FailureKind
    words: str
    """What the provider said, or what happened."""
    next_step: str = ""
    retry_after: float | None = None
    """The seconds that the provider asked us to wait."""
    sizes: tuple[int, ...] = ()
    """The numbers that the error quotes, if they may be a prompt's size and the window's."""

    def for_request(self, prompt: int, output: int) -> "Failure":
        """Returns this failure, or an overflow if it quotes the request's size and a lower limit.

        `prompt` is our count of the request's tokens, and `output` is its output limit.
        """
        if not (limits := passed_limits(self.sizes, prompt, output)):
            return self
        if len(limits) > 1 or named_limit(self.words):
            return Failure("exhausted", self.words)
        return Failure("exhausted", f"{self.words} (a token limit of {limits[0]:,})")

    def __str__(self) -> str:
        return f"{self.words.rstrip('.')}. {self.next_step}" if self.next_step else self.words


def read_failure(
    status: int, body: Any, headers: Mapping[str, str] | None = None
) -> Failure | None:
    """Returns the failure that a response reports, or None if it reports none.

    `body` is parsed JSON, one event of a stream, or plain text. A 200 may hold an error too.
    """
    error = _error_in(body)
    http_ok = 200 <= status < 300
    if error is None and http_ok:
        return None
    headers = {name.lower(): value for name, value in (headers or {}).items()}
    if 300 <= status < 400:
        target = headers.get("location", "another address").partition("?")[0]
        step = "Redirects are not followed, as they would carry the key. Correct --base-url."
        return Failure("fatal", f"HTTP {status}: redirected to {target[:_LONGEST_QUOTED]}", step)
    if error is None:
        error = body
    text = "\n".join(_texts(error))[:LONGEST_SEARCHED].lower()
    code = _inner_status(error, text) if http_ok else status
    kind, step = _classify_by_text(text) or _classify_by_status(code, headers.get("x-should-retry"))
    message = _readable_message(error)
    if not http_ok:
        message = f"HTTP {status}: {message}"
    retry_after = _retry_after(headers, error) if kind == "retry" else None
    # A refusal may put its numbers beside its `error`. An event of a stream has others there.
    sizes = () if step == _ADD_FUNDS else quoted_sizes(code, error if http_ok else body)
    return Failure(kind, message, step, retry_after, sizes)


def stop_reason(body: Any) -> Any:
    """Returns why the model stopped, or None if this body or event does not say."""
    for path in _STOP_REASONS:
        if reason := at(body, path):
            return reason
    return None


def _error_in(body: Any) -> Any:
    """Returns the part of a body or an event that describes an error, or None."""
    if isinstance(body, list):
        body = at(body, "0")
    if not isinstance(body, dict):
        return None
    if isinstance(body.get("error"), str) and body["error"]:
        return {"message": body["error"], "code": body.get("code")}
    if inner := body.get("error") or at(body, "choices.0.error") or at(body, "response.error"):
        return inner
    if "error" in (body.get("type"), body.get("object")):
        return body
    if (finish := stop_reason(body)) in _FAILED_FINISHES:
        return {"message": f"the reply ended with {finish}"}
    return None


def _texts(error: Any) -> Iterator[str]:
    """Yields the texts in an error, except our prompt, which a validation error may quote."""
    return (text for _, text in named_texts(error, ignored=("input",)))


def _inner_status(error: Any, text: str) -> int:
    """Returns the HTTP status that an error inside a 200 response would have had."""
    for name in ("code", "status", "status_code"):
        if re.fullmatch(r"[45]\d\d", code := str(at(error, name))):
            return int(code)
    return 400 if re.search(_REFUSAL, text) else 500


def _classify_by_text(text: str) -> tuple[FailureKind, str] | None:
    for kind, pattern, step in _KNOWN_ERRORS:
        if re.search(pattern, text, re.MULTILINE):
            return kind, step
    return None


def _classify_by_status(status: int, should_retry: str | None) -> tuple[FailureKind, str]:
    transient = status in _RETRIED_CLIENT_ERRORS or (
        status >= 500 and status not in _PERMANENT_SERVER_ERRORS
    )
    if should_retry == "true" or (transient and should_retry != "false"):
        return "retry", TRY_LATER
    return "fatal", _STEPS_BY_STATUS.get(status, _CHECK_PROFILE)


def _readable_message(error: Any) -> str:
    """Returns an error's message as one short line, without any HTML."""
    message = at(error, "message") or at(error, "detail") or error
    text = message if isinstance(message, str) else " ".join(_texts(message))
    if isinstance(upstream := at(error, "metadata.raw"), str):
        text = f"{text}: {upstream}"
    text = text[:LONGEST_SEARCHED]
    if text.lstrip().startswith("<"):
        text = html.unescape(re.sub(r"(?is)<(style|script).*?(</\1>|$)|<[^>]*>?", " ", text))
    text = " ".join(text.split()) or "no reason given"
    return text if len(text) <= _LONGEST_QUOTED else f"{text[:_LONGEST_QUOTED]}…"


def _retry_after(headers: Mapping[str, str], error: Any) -> float | None:
    """Returns the seconds that the provider asks us to wait, in a header or in the error."""
    # Each hint comes with the seconds in its unit.
    hints = [(headers.get("retry-after-ms"), 0.001), (headers.get("retry-after"), 1)]
    if isinstance(details := at(error, "details"), list):
        hints += [(at(detail, "retryDelay"), 1) for detail in details]
    for hint, unit in hints:
        if number := re.fullmatch(r"(\d{1,12}(?:\.\d+)?)s?", str(hint).strip()):
            return float(number[1]) * unit
    retry_at = _timestamp(headers.get("retry-after"))
    if retry_at is None:
        return None
    # Our clock may differ from the server's, so the server's own date is preferred.
    now = _timestamp(headers.get("date")) or time.time()
    return max(0.0, retry_at - now)


def _timestamp(date: str | None) -> float | None:
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(date or "")
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
