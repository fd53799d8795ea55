"""Recognises a context overflow by the numbers that an error quotes, in any language.

An error that quotes about the size of our prompt beside a smaller number is taken for an overflow.
Numbers that are plainly something else, such as dates and ids, are removed first, and errors about
rates, money or output are left out.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from outlast.llm.protocols.error_texts import LONGEST_SEARCHED, named_texts

_SEPARATOR = r"[,.'’_ \u00a0\u202f\u2009\u066c，]"  # noqa: RUF001
_MULTIPLES = {"k": 1_000, "m": 1_000_000, "万": 10_000, "萬": 10_000, "만": 10_000}
_NUMBER = (
    r"(?<!\d)(?:\d{1,4}(?:[.,]\d{1,2})? ?[km万萬만](?![a-zà-ÿ])"
    rf"|\d{{1,2}}(?:,\d\d)+,\d{{3}}(?!\d)|\d{{1,3}}(?:{_SEPARATOR}\d{{3}})+(?!\d)|\d{{1,9}}(?!\d))"
)
"""A size as any locale writes it: 128k, 1,28,000, 128.000 or 128000."""
_NAMED_LIMIT = re.compile(
    r"(?:context (?:length|size|window)|prompt length|token limit|tokens allowed|n_ctx)"
    rf"(?: is| of| only|[:( ])+({_NUMBER})|(?:[>]|<=) ({_NUMBER})"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_LABELS = (
    r"id|code|errno|line|column|char|position|offset|index|port|pid|created"
    r"|time|timestamp|timeout|date|created.at|after|ms|seconds|bytes|version|sequence.number|by"
)
_NOT_A_SIZE = re.compile(
    "|".join(
        (
            r"https?://\S+|\d+\.\d+\.\d+\.\d+(?::\d+)?|localhost:\d+|\[\d+\]|#\d+",
            # Dates and times.
            r"\d{4}-\d\d-\d\d(?:t[\d:.]+)?|\d{4}/\d\d/\d\d|\b\d\d?[./]\d\d?[./]\d{4}|\d{4} ?[年년]",
            rf"\b\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?\b|\b{_MONTH} (?:\d\d?, )?20\d\d\b",
            # Numbers that a label or a unit shows to be something else.
            r"\b(?:http|status|error)[\"':= ]+[45]\d\d(?!\d|[,. ]\d| ?tok)",
            rf"(?<![a-z_-])(?:[a-z]+[_-])*(?:{_LABELS})[\"':=# ]+{_NUMBER}(?![ -]?tok|[\w-])",
            rf"{_NUMBER} ?(?:ms|s|sec|(?:milli)?seconds|bytes|[km]i?b|chars|characters)\b",
            # Ids and the names of models, which mix letters with digits.
            r"(?<![a-z\d_.-])(?![\d._]+[km]?(?:-?tok[a-z-]*)?\.*(?![a-z\d_.-]))[a-z\d_.-]+",
        )
    )
)
_ANOTHER_LIMIT = re.compile(
    r"(?<![a-z])(?:rates?|[tr]p[mdh]|credits?|balance|budget|outputs?|completion)(?![a-z])"
    r"|ratelimit|throttl|too many requests|per.?(?:min|sec|hour|day|month)|/ ?min|daily|monthly"
    r"|max.?(?:new.?|completion.?|output.?)?tokens|n_predict|num_predict|string too long"
    r"|[qc]uota|kontingent|minut[eoa]|квот|минут|配额|额度|速率|分钟|输出|クォータ|レート|毎分|出力"
    r"|할당량|분당|출력|ausgabe|salida|saída|sortie"
)
_ABOUT_MONEY_OR_RATE = (402, 429)
_SMALLEST_WINDOW = 100
# These hold our own prompt, or what a call used before it failed for another reason.
_IGNORED_FIELDS = ("input", "usage")


def quoted_sizes(status: int, error: Any) -> tuple[int, ...]:
    """Returns the numbers in an error that may be token counts, or none for another limit."""
    text = "\n".join(_labelled_texts(error))[:LONGEST_SEARCHED].lower()
    if status in _ABOUT_MONEY_OR_RATE or _ANOTHER_LIMIT.search(text):
        return ()
    sizes = set(map(_parse_size, re.findall(_NUMBER, _NOT_A_SIZE.sub(";", text))))
    return tuple(sorted(size for size in sizes if size >= _SMALLEST_WINDOW and size != status))


def passed_limits(sizes: Sequence[int], prompt: int, output: int) -> list[int]:
    """Returns the quoted sizes that our prompt exceeds. Any such size means an overflow.

    `prompt` is our own count. The server's may be half to three times that, and may include the
    request's output limit, `output`, which by itself is neither a count nor a window.
    """

    def may_count_prompt(size: int) -> bool:
        return any(prompt / 2 <= count <= 3 * prompt for count in (size, size - output))

    sizes = [size for size in sizes if size != output]
    server_count = max(filter(may_count_prompt, sizes), default=0)
    return [size for size in sizes if size < server_count]


def named_limit(words: str) -> int | None:
    """Returns the limit that an overflow error names in a usual English phrase, or None."""
    match = _NAMED_LIMIT.search(words.lower())
    size = _parse_size(match[1] or match[2]) if match else 0
    return size if size >= _SMALLEST_WINDOW else None


def _parse_size(number: str) -> int:
    if multiple := _MULTIPLES.get(number[-1]):
        return round(float(number[:-1].replace(",", ".")) * multiple)
    return int(re.sub(r"\D", "", number))


def _labelled_texts(error: Any) -> Iterator[str]:
    """Yields each text in an error. A number gets its field's name, to tell a count from an id."""
    for name, text in named_texts(error, _IGNORED_FIELDS):
        snake_case_name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
        yield f"{snake_case_name}: {text}" if text.isdecimal() else text
