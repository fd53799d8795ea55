"""Describes every flag once: its parser, its help, its default and its section of --help.

Each flag of a command is also a keyword of the command's Python function, so both use one record.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from os import PathLike, fspath
from typing import Any

from outlast.io.read.numbers import parse_amount, parse_count, parse_seconds, parse_share
from outlast.io.read.paths import expand_home


class HelpSection(Enum):
    """The headings in the --help of a command that has many flags, in order."""

    OPTIONS = "Options"
    ENDPOINT = "A real endpoint"
    TOLERANCES = "What may get worse"
    REPORT = "The report"


@dataclass(frozen=True)
class Flag:
    """How one flag is parsed, and what --help says about it."""

    parse: Callable[[Any], Any]
    metavar: str
    """What --help calls the value, such as N. A switch has none."""
    summary: str
    default: str | None = None
    """The value that holds if the flag is left out, as it would be typed."""
    if_absent: str | None = None
    """What happens if the flag is left out, in words, where that is no single value."""
    section: HelpSection = HelpSection.OPTIONS

    @property
    def help(self) -> str:
        default = self.default or self.if_absent
        return f"{self.summary} Default: {default}.".lstrip() if default else self.summary


def flag_for(function: str, name: str) -> Flag:
    """The record of a function's parameter. One that has no record of its own is a path."""
    return _FLAGS.get(f"{function}.{name}") or _FLAGS.get(name) or Flag(expand_home, "", "")


def text(value: object) -> str:
    """Convert a path or any other value to a string."""
    return str(fspath(value) if isinstance(value, PathLike) else value)


def if_path(value: Any) -> Any:
    """Expand `~` if the value is a path. Return any other value unchanged."""
    return expand_home(value) if isinstance(value, str | PathLike) else value


def _parse_arm(value: object) -> object:
    """Convert an arm's name or path to a string. Return a Python object unchanged."""
    return text(value) if isinstance(value, str | PathLike) else value


def _parse_assignment(value: object) -> object:
    """Return a dict of values by name unchanged, and anything else as text."""
    return value if isinstance(value, Mapping) else text(value)


def _switch(summary: str) -> Flag:
    return Flag(bool, "", summary)


def _choice(choices: str, summary: str, default: str | None = None) -> Flag:
    """Make a flag that accepts one of the `choices`, which are separated by `|`."""

    def chosen(value: object) -> str:
        if str(value) not in choices.split("|"):
            raise ValueError(f"{value!r} is not one of {choices.replace('|', ', ')}")
        return str(value)

    return Flag(chosen, f"[{choices}]", summary, default)


def _parse_positive(value: object) -> int:
    if (number := parse_count(value)) < 1:
        raise ValueError(f"{value} is too small. Use 1 or more")
    return number


def _parse_port(value: object) -> int:
    if (number := parse_count(value)) > 65_535:
        raise ValueError(f"{value} is no port. Use 0 to 65535")
    return number


def _parse_integer(value: object) -> int:
    with suppress(ValueError):
        return int(str(value))
    return parse_count(value)


def _in_section(section: HelpSection, flags: dict[str, Flag]) -> dict[str, Flag]:
    return {name: replace(flag, section=section) for name, flag in flags.items()}


_share_of_whole = partial(parse_share, of_whole=True)
_ARM_OF_A_FOLDER = Flag(text, "ARM", "Which arm of a run folder.", if_absent="the first")
_PROVIDER_OF_A_TRACE = Flag(
    expand_home, "PROVIDER", "Whose rule and prices apply.", if_absent="the model's"
)

# In these tables, a key `function.name` is for a flag that means something of its own there.
_OPTIONS = {
    "arm": Flag(
        _parse_arm,
        "ARM",
        "A strategy; repeatable. NAME, FILE.py[:NAME], MODULE:NAME or a program's FILE.yaml, "
        "then [:key=value,...]; or A+B. `outlast list` has the names.",
    ),
    "init.kind": _choice(
        "python|filter|proxy|agent",
        "The arm to write: Python code, or a program in any language.",
        default="python",
    ),
    "provider": Flag(
        expand_home, "PROVIDER", "Whose prices and cache rule: a bundled name or a file."
    ),
    "set": Flag(
        _parse_assignment,
        "NAME=VALUE",
        "A scenario's parameter, such as pause=6m, or any name that sweep varies; repeatable.",
    ),
    "sweep.set": Flag(_parse_assignment, "NAME=VALUE", "Hold another name at one value."),
    "vary": Flag(
        _parse_assignment,
        "NAME=VALUES",
        "Give it once or twice. NAME is a scenario's parameter, turns, context_limit, provider, "
        "model, opening_tokens, price.input, price.cached, price.cache_write, price.output or "
        "ARM.SETTING.",
    ),
    "sweep.jobs": Flag(
        _parse_positive, "N", "Play N trials at once.", if_absent="one for each core"
    ),
    "turns": Flag(_parse_positive, "N", "Play only the first N turns."),
    "context_limit": Flag(_parse_positive, "N", "Replace the scenario's and provider's limits."),
    "repeats": Flag(_parse_positive, "N", "Play each trial N times, on paired seeds.", default="1"),
    "seed": Flag(_parse_integer, "N", "For generated text and choices.", default="0"),
    "price": Flag(text, "IN,CACHED,OUT[,WRITE]", "US dollars per million tokens."),
    "ideal_cache": _switch("Leave out the misses that were taken from a log."),
    "jobs": Flag(
        _parse_positive,
        "N",
        "Play N trials at once.",
        if_absent="every core, for tune or many logs",
    ),
    "scheduler": Flag(text, "ADDRESS", "Send simulated trials to a Dask cluster."),
    "out": Flag(
        expand_home, "DIR", "Where the run is stored.", if_absent="results/<time>-<scenario>"
    ),
    "resume": Flag(
        expand_home,
        "DIR",
        "Go on with an unfinished run. Name your own arms and its endpoint again.",
    ),
    "replay": Flag(
        expand_home, "DIR", "Run against a run's recorded responses. Name your own arms again."
    ),
    "chart": _choice(
        "prompt|growth|cost|ratio|loss", "Make the command draw this one chart, as SVG."
    ),
    "show.arm": Flag(text, "ARM", "The arm, as it was typed for the run."),
    "call": Flag(_parse_positive, "N", "From 1, as in usage.jsonl."),
    "scenario": Flag(text, "NAME", "Needed if the run has several."),
    "show.provider": Flag(text, "NAME", "Needed if the run has several."),
    "repeat": Flag(_parse_positive, "N", "Which repeat of the trial.", if_absent="the first"),
    "full": _switch("Print every message whole."),
    "check.baseline": Flag(expand_home, "RUN", "The run to be no worse than."),
    "nightly.out": Flag(
        expand_home, "DIR", "Where the nights are stored.", default="results/nightly"
    ),
    "tune.arm": Flag(_parse_arm, "ARM", "An installed arm narrows the search. A FILE.py joins it."),
    "tune.jobs": Flag(
        _parse_positive, "N", "Play N trials at once.", if_absent="one for each core"
    ),
    "import_log.output": Flag(
        expand_home, "PATH", "Write to this file or folder. It may replace an unedited import."
    ),
    "redact": _switch("Keep sizes and structure; no text, names or paths."),
    "explain.trace": Flag(if_path, "", ""),
    "explain.provider": _PROVIDER_OF_A_TRACE,
    "keys": _switch("Also give each call's chain of prefix hashes."),
    "fail_on": Flag(text, "WHAT", "Fail on: break, miss, any, warning or a cause. Takes commas."),
    "allow": Flag(
        text, "CAUSE", "An intended cause, such as compaction, that --fail-on lets pass."
    ),
    "explain.model": Flag(text, "NAME", "Price every request as this model, not as its own."),
    "all": _switch("List every break and miss, not only the dearest."),
    "since": Flag(
        text, "DATE", "Count calls from then on: a date, a time, yesterday, 7d, 1w or 1mo."
    ),
    "until": Flag(text, "DATE", "Count calls up to this time, or to the end of this date."),
    "split": Flag(
        text, "DATE", "Compare the sessions before this date with those after: did a change work?"
    ),
    "by": _choice(
        "session|project|model|day|agent|tool|file", "What the rows are.", default="session"
    ),
    "prices": Flag(
        expand_home, "FILE", "Rates by model for logs. They come before listed and recorded ones."
    ),
    "advise.since": Flag(
        text, "DATE", "Replay the sessions that were active from then on: 7d, 1w."
    ),
    "advise.until": Flag(text, "DATE", "Replay those that were active up to then."),
    "advise.max_missing": Flag(
        _share_of_whole,
        "SHARE",
        "How often a value may lack text that the agent quotes.",
        default="5%",
    ),
    "spend.jobs": Flag(_parse_positive, "N", "Read N logs at once.", if_absent="one for each core"),
    "advise.seed": Flag(_parse_integer, "N", "Draws another sample of the sessions.", default="0"),
    "advise.all": _switch("Replay every session, and not a sample of 60 for each agent."),
    "advise.jobs": Flag(
        _parse_positive, "N", "Replay N sessions at once.", if_absent="one for each core"
    ),
    "upstream": Flag(
        text, "URL", "The base URL that the agent uses now: http://localhost:8080/v1."
    ),
    "record.port": Flag(_parse_port, "N", "0 takes any free port.", default="8001"),
    "record.out": Flag(expand_home, "DIR", "A new folder.", if_absent="results/<time>-recording"),
    "record.provider": _PROVIDER_OF_A_TRACE,
    "cold_run": Flag(expand_home, "PATH", "The run that fills the cache."),
    "warm_run": Flag(expand_home, "PATH", "The run that should read from it."),
    "compare.arm": _ARM_OF_A_FOLDER,
    "prompts.arm": _ARM_OF_A_FOLDER,
    "prompts.by": _choice(
        "heading|folder|name",
        "What copies share: the first heading, a folder, or a name but for its number.",
        default="heading",
    ),
    "prompts.out": Flag(expand_home, "DIR", "Also write the prompts to this new folder."),
    "port": Flag(_parse_port, "N", "0 takes any free port.", default="8000"),
    "host": Flag(text, "HOST", "The address to listen on.", default="127.0.0.1"),
    "serve.context_limit": Flag(_parse_positive, "N", "The window, in place of the profile's."),
    "serve.seed": Flag(
        parse_count, "N", "Seeds the replies, cache misses and faults.", default="0"
    ),
    "delay": Flag(parse_seconds, "TIME", "Wait this long before each answer.", default="0"),
    "fail_rate": Flag(
        parse_amount, "NUMBER", "The share of requests to fail: 0 to 1.", default="0"
    ),
    "fault": Flag(
        text, "KIND", "How they fail: 429, 5xx, cut or stall; repeatable.", if_absent="all"
    ),
    "calibrate.output": Flag(expand_home, "FILE", "A new file."),
    "calibrate.provider": Flag(
        expand_home, "PROVIDER", "A profile to start from, for its quirks and prices."
    ),
    "tokenizer": Flag(expand_home, "NAME", "A tiktoken encoding, a tokenizer.json or a Hub model."),
    "lifetime": Flag(
        parse_seconds, "TIME", "Find a cache lifetime under this. Takes up to 7× that."
    ),
    "say": Flag(if_path, "", "Called with what the command would print."),
}
_ENDPOINT = {
    "live": _switch("Call the provider's real endpoint."),
    "base_url": Flag(text, "URL", "Call this endpoint."),
    "model": Flag(text, "NAME", "The model to ask for."),
    "api": _choice("chat|anthropic|responses", "The API to speak, in place of the profile's."),
    "api_key_env": Flag(text, "NAME", "The environment variable that holds the key."),
    "stream": Flag(bool, "", "Streaming times the first token.", default="--stream"),
    "replies": _choice("script|live", "Whose replies history holds.", default="script"),
    "real_time": _switch("Wait out the scenario's pauses when live."),
    "probe": _switch("Ask the live model for each planted fact."),
    "spot_check": Flag(
        _parse_positive,
        "N",
        "Simulate the run, and ask the model what it would do at N steps of each arm.",
    ),
    "allow_outside_files": _switch("Let a scenario send hidden files, and files from anywhere."),
    "max_cost": Flag(
        parse_amount,
        "USD",
        "Stop before a call could pass this.",
        if_absent="$5 when live, or $1 for a night",
    ),
    "max_total_tokens": Flag(
        parse_count,
        "N",
        "The same, in tokens.",
        if_absent="2M when live, if a key is sent and no price is known",
    ),
    "retries": Flag(parse_count, "N", "Further attempts at a failed call.", default="6"),
    "timeout": Flag(
        parse_seconds,
        "TIME",
        "For each attempt, and at most for a filter or a proxy.",
        default="10m",
    ),
}
_TOLERANCES = {
    "cost_tolerance": Flag(
        parse_share, "SHARE", "How much more the same work may cost.", default="2%"
    ),
    "endurance_tolerance": Flag(parse_share, "SHARE", "How much less it may last.", default="0%"),
    "cached_tolerance": Flag(
        parse_share, "SHARE", "How far the cached share may fall.", default="2%"
    ),
    "kept_tolerance": Flag(parse_share, "SHARE", "How far `kept` may fall.", if_absent="no limit"),
    "missing_tolerance": Flag(parse_share, "SHARE", "How far `missing` may rise.", default="2%"),
    "break_tolerance": Flag(parse_count, "N", "How many more breaks there may be.", default="0"),
    "loss_tolerance": Flag(parse_count, "N", "The same, for lost and for forgotten.", default="0"),
    "max_drift": Flag(
        parse_share, "SHARE", "Fail if predicted tokens are further from measured ones."
    ),
}
_BASELINE = Flag(text, "ARM", "The arm that the others are compared with.", if_absent="prefix")
_REPORT = {
    "per_turn": _switch("Add the arms side by side, turn by turn."),
    "baseline": _BASELINE,
    "run.baseline": replace(_BASELINE, parse=_parse_arm),
    "min_kept": Flag(
        _share_of_whole, "SHARE", "A winner must keep this much of the text, such as 80%."
    ),
    "max_missing": Flag(
        _share_of_whole,
        "SHARE",
        "How often a winner may lack text that the agent quotes.",
        default="5%",
    ),
    "format": Flag(text, "", "", if_absent="as the suffix of --output says, or else {first}"),
    "output": Flag(
        expand_home, "FILE", "Write here, not to stdout. It never replaces a log or other input."
    ),
}
_FLAGS = {
    **_OPTIONS,
    **_in_section(HelpSection.ENDPOINT, _ENDPOINT),
    **_in_section(HelpSection.TOLERANCES, _TOLERANCES),
    **_in_section(HelpSection.REPORT, _REPORT),
}
