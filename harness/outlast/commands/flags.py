"""Every keyword, which is also a flag: how its value is read, and what it means."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from os import PathLike, fspath
from typing import Any

from outlast.io.read.numbers import parse_amount, parse_count, parse_seconds, parse_share
from outlast.io.read.paths import expand_home

Keyword = tuple[Callable[[Any], Any], str, str]
"""Its parser, the name of its value (none for a switch), and its help."""
RENAMED = {"token_budget": "max_total_tokens", "group_by": "by", "save": "out", "nights": "out"}
"""Released names, which still work, and what each is called now."""


def keyword(function: str, name: str) -> Keyword:
    if name in RENAMED:
        parse, value, _ = keyword(function, RENAMED[name])
        return parse, value, f"The earlier name of `{RENAMED[name]}`."
    return _KEYWORDS.get(f"{function}.{name}") or _KEYWORDS.get(name) or (expand_home, "", "")


def text(value: object) -> str:
    return str(fspath(value) if isinstance(value, PathLike) else value)


def if_path(value: Any) -> Any:
    """A path with `~` expanded. Any other value is left whole, for its function to read."""
    return expand_home(value) if isinstance(value, str | PathLike) else value


def _choice(choices: str, help_: str) -> Keyword:
    def chosen(value: object) -> str:
        if str(value) not in choices.split("|"):
            raise ValueError(f"{value!r} is not one of {choices.replace('|', ', ')}")
        return str(value)

    return chosen, f"[{choices}]", help_


def _positive(value: object) -> int:
    if (number := parse_count(value)) < 1:
        raise ValueError(f"{value} is too small. Use 1 or more")
    return number


def _port(value: object) -> int:
    if (number := parse_count(value)) > 65_535:
        raise ValueError(f"{value} is no port. Use 0 to 65535")
    return number


def _integer(value: object) -> int:
    with suppress(ValueError):
        return int(str(value))
    return parse_count(value)


_part = partial(parse_share, of_whole=True)
_OF_A_FOLDER: Keyword = (text, "ARM", "Which arm of a run folder. Default: the first.")
# `function.name` where a keyword means something of its own there.
_KEYWORDS: dict[str, Keyword] = {
    "arm": (
        text,
        "ARM",
        "A strategy; repeatable. NAME, FILE.py[:NAME] or MODULE:NAME, then [:key=value,...]; "
        "or A+B. `outlast list` has the names.",
    ),
    "provider": (expand_home, "PROVIDER", "Whose prices and cache rule: a bundled name or a file."),
    "turns": (_positive, "N", "Play only the first N turns."),
    "context_limit": (_positive, "N", "Replace the scenario's and provider's limits."),
    "repeats": (_positive, "N", "Play each trial N times, on paired seeds."),
    "seed": (_integer, "N", "For generated text and choices. Default: 0."),
    "price": (text, "IN,CACHED,OUT[,WRITE]", "US dollars per million tokens."),
    "ideal_cache": (bool, "", "Leave out the misses that were taken from a log."),
    "live": (bool, "", "Call the provider's real endpoint."),
    "base_url": (text, "URL", "Call this endpoint."),
    "model": (text, "NAME", "The model to ask for."),
    "api": _choice("chat|anthropic|responses", "The API to speak, in place of the profile's."),
    "api_key_env": (text, "NAME", "The environment variable that holds the key."),
    "stream": (bool, "", "Streaming, the default, times the first token."),
    "replies": _choice("script|live", "Whose replies history holds. Default: script."),
    "real_time": (bool, "", "Wait out the scenario's pauses when live."),
    "probe": (bool, "", "Ask the live model for each planted fact."),
    "allow_outside_files": (bool, "", "Let a scenario send hidden files, and files from anywhere."),
    "max_cost": (
        parse_amount,
        "USD",
        "Stop before a call could pass this. Default: $5 when live, or $1 for a night.",
    ),
    "max_total_tokens": (
        parse_count,
        "N",
        "The same, in tokens. Default: 2M when live, if a key is sent and no price is known.",
    ),
    "retries": (parse_count, "N", "Further attempts at a failed call. Default: 6."),
    "timeout": (parse_seconds, "TIME", "For each attempt. Default: 10m."),
    "jobs": (
        _positive,
        "N",
        "Play N trials at once. Default: every core, for tune or many logs.",
    ),
    "scheduler": (text, "ADDRESS", "Send simulated trials to a Dask cluster."),
    "out": (expand_home, "DIR", "Where the run is stored. Default: results/<time>-<scenario>."),
    "resume": (
        expand_home,
        "DIR",
        "Go on with an unfinished run. Name your own arms and its endpoint again.",
    ),
    "replay": (
        expand_home,
        "DIR",
        "Run against a run's recorded responses. Name your own arms again.",
    ),
    "per_turn": (bool, "", "Add the arms side by side, turn by turn."),
    "baseline": (text, "ARM", "The arm that the others are compared with. Default: prefix."),
    "min_kept": (_part, "SHARE", "A winner must keep this much of the text, such as 80%."),
    "max_missing": (
        _part,
        "SHARE",
        "How often a winner may lack text that the agent quotes. Default: 5%.",
    ),
    "chart": _choice("growth|cost|ratio|loss", "Make the command draw this one chart, as SVG."),
    "show.arm": (text, "ARM", "The arm, as it was typed for the run."),
    "call": (_positive, "N", "From 1, as in usage.jsonl."),
    "scenario": (text, "NAME", "Needed if the run has several."),
    "show.provider": (text, "NAME", "Needed if the run has several."),
    "repeat": (_positive, "N", "Default: 1."),
    "full": (bool, "", "Print every message whole."),
    "check.baseline": (expand_home, "RUN", "The run to be no worse than."),
    "cost_tolerance": (parse_share, "SHARE", "How much more the same work may cost. Default: 2%."),
    "endurance_tolerance": (parse_share, "SHARE", "How much less it may last. Default: 0%."),
    "cached_tolerance": (parse_share, "SHARE", "How far the cached share may fall. Default: 2%."),
    "kept_tolerance": (parse_share, "SHARE", "How far `kept` may fall. Default: no limit."),
    "missing_tolerance": (parse_share, "SHARE", "How far `missing` may rise. Default: 2%."),
    "break_tolerance": (parse_count, "N", "How many more breaks there may be. Default: 0."),
    "loss_tolerance": (parse_count, "N", "The same, for lost and for forgotten. Default: 0."),
    "max_drift": (parse_share, "SHARE", "Fail if predicted tokens are further from measured ones."),
    "nightly.out": (expand_home, "DIR", "Where the nights are stored. Default: results/nightly."),
    "tune.arm": (text, "ARM", "An installed arm narrows the search. A FILE.py joins it."),
    "tune.jobs": (_positive, "N", "Play N trials at once. Default: one for each core."),
    "output": (
        expand_home,
        "FILE",
        "Write here, not to stdout. It never replaces a log or other input.",
    ),
    "import_log.output": (expand_home, "FILE", "Write here. It may replace an unedited import."),
    "redact": (bool, "", "Keep sizes and structure; no text, names or paths."),
    "explain.trace": (if_path, "", ""),
    "explain.provider": (
        expand_home,
        "PROVIDER",
        "Whose rule and prices apply. Default: the model's.",
    ),
    "keys": (bool, "", "Also give each call's chain of prefix hashes."),
    "fail_on": (text, "WHAT", "Fail on: break, miss, any, warning or a cause. Takes commas."),
    "allow": (text, "CAUSE", "An intended cause, such as compaction, that --fail-on lets pass."),
    "explain.model": (text, "NAME", "Price every request as this model, not as its own."),
    "all": (bool, "", "List every break and miss, not only the dearest."),
    "since": (text, "DATE", "Count calls from then on: a date, a time, yesterday, 7d, 1w or 1mo."),
    "until": (text, "DATE", "Count calls up to this time, or to the end of this date."),
    "by": _choice("session|project|model|day|agent", "What the rows are. Default: session."),
    "prices": (
        expand_home,
        "FILE",
        "Rates by model for logs. They come before listed and recorded ones.",
    ),
    "advise.since": (text, "DATE", "Replay the sessions that were active from then on: 7d, 1w."),
    "advise.until": (text, "DATE", "Replay those that were active up to then."),
    "advise.max_missing": (
        _part,
        "SHARE",
        "How often a value may lack text that the agent quotes. Default: 5%.",
    ),
    "advise.jobs": (_positive, "N", "Replay N sessions at once. Default: one for each core."),
    "upstream": (text, "URL", "The base URL that the agent uses now: http://localhost:8080/v1."),
    "record.port": (_port, "N", "0 takes any free port. Default: 8001."),
    "record.out": (expand_home, "DIR", "A new folder. Default: results/<time>-recording."),
    "record.provider": (
        expand_home,
        "PROVIDER",
        "Whose rule and prices apply. Default: the model's.",
    ),
    "cold_run": (expand_home, "PATH", "The run that fills the cache."),
    "warm_run": (expand_home, "PATH", "The run that should read from it."),
    "compare.arm": _OF_A_FOLDER,
    "prompts.arm": _OF_A_FOLDER,
    "prompts.by": _choice(
        "heading|folder|name",
        "What copies share: the first heading (default), a folder, or a name but for its number.",
    ),
    "prompts.out": (expand_home, "DIR", "Also write the prompts to this new folder."),
    "port": (_port, "N", "0 takes any free port. Default: 8000."),
    "host": (text, "HOST", "The address to listen on. Default: 127.0.0.1."),
    "serve.context_limit": (_positive, "N", "The window, in place of the profile's."),
    "serve.seed": (parse_count, "N", "Seeds the replies, cache misses and faults."),
    "delay": (parse_seconds, "TIME", "Wait this long before each answer."),
    "fail_rate": (parse_amount, "NUMBER", "The share of requests to fail: 0 to 1."),
    "fault": (text, "KIND", "How they fail: 429, 5xx, cut or stall; repeatable. Default: all."),
    "calibrate.output": (expand_home, "FILE", "A new file."),
    "calibrate.provider": (
        expand_home,
        "PROVIDER",
        "A profile to start from, for its quirks and prices.",
    ),
    "tokenizer": (expand_home, "NAME", "A tiktoken encoding, a tokenizer.json or a Hub model."),
    "lifetime": (parse_seconds, "TIME", "Find a cache lifetime under this. Takes up to 7× that."),
    "say": (if_path, "", "Called with what the command would print."),
}
