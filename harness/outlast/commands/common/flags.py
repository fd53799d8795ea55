"""Describes every flag once: its parser, its help, its default and its section of --help.

Each flag of a command is also a keyword of the command's Python function, so both use one record.
"""

from dataclasses import replace
from functools import partial

from outlast.commands.common.flag_types import (
    Flag,
    HelpSection,
    choice,
    expand_if_path,
    parse_arm,
    parse_assignment,
    parse_integer,
    parse_port,
    switch,
    text,
)
from outlast.io.read.numbers import (
    parse_amount,
    parse_count,
    parse_positive,
    parse_seconds,
    parse_share,
)
from outlast.io.read.paths import expand_home


def flag_for(function: str, name: str) -> Flag:
    """The record of a function's parameter. One that has no record of its own is a path."""
    return _FLAGS.get(f"{function}.{name}") or _FLAGS.get(name) or Flag(expand_home, "", "")


def _in_section(section: HelpSection, flags: dict[str, Flag]) -> dict[str, Flag]:
    return {name: replace(flag, section=section) for name, flag in flags.items()}


_share_of_whole = partial(parse_share, of_whole=True)
_JOBS_OF_A_SEARCH = Flag(
    parse_positive, "N", "Play N trials at once.", if_absent="one for each core"
)
_ARM_OF_A_FOLDER = Flag(
    text, "ARM", "Which arm to read, if you give a run folder.", if_absent="the first"
)
_PROVIDER_OF_A_TRACE = Flag(
    expand_home,
    "PROVIDER",
    "The provider whose cache rules and prices apply.",
    if_absent="that of each request's model",
)

# In these tables, a key `function.name` is for a flag that means something of its own there.
_OPTIONS = {
    "arm": Flag(
        parse_arm,
        "ARM",
        "A strategy to compare. Repeat the flag for each. Give a name from `outlast list`, your "
        "own Python code (FILE.py, FILE.py:NAME or MODULE:NAME), or the FILE.yaml of a filter, "
        "proxy or agent. Settings follow a colon, as in summarise:keep=0.2,threshold=0.5. A+B "
        "applies one arm and then another.",
    ),
    "init.kind": choice(
        "python|filter|proxy|agent",
        "The kind of arm to write. A filter, a proxy or an agent is a program in any language.",
        default="python",
    ),
    "provider": Flag(
        expand_home,
        "PROVIDER",
        "The provider whose prices and cache rules apply: a name from `outlast list`, or a "
        "profile file. To compare providers in `outlast run`, repeat the flag.",
    ),
    "set": Flag(
        parse_assignment,
        "NAME=VALUE",
        "Set a scenario's parameter, such as pause=6m, or anything else that `outlast sweep` can "
        "vary. Repeat the flag for each.",
    ),
    "sweep.set": Flag(
        parse_assignment,
        "NAME=VALUE",
        "Hold something else at one value. It takes the same names as --vary.",
    ),
    "vary": Flag(
        parse_assignment,
        "NAME=VALUES",
        "What to vary, and its values, such as pause=1m,6m. Give it once or twice. NAME is a "
        "scenario's parameter, turns, context_limit, provider, model, opening_tokens, "
        "price.input, price.cached, price.cache_write, price.output or ARM.SETTING.",
    ),
    "sweep.jobs": _JOBS_OF_A_SEARCH,
    "turns": Flag(parse_positive, "N", "Play only the first N turns."),
    "context_limit": Flag(
        parse_positive,
        "N",
        "The size of the context window in tokens, such as 32k. It replaces the scenario's and "
        "the provider's limits.",
    ),
    "repeats": Flag(
        parse_positive,
        "N",
        "Play each arm N times. Each repeat has a new seed, which all arms share.",
        default="1",
    ),
    "seed": Flag(
        parse_integer, "N", "The seed for generated text and random choices.", default="0"
    ),
    "price": Flag(
        text,
        "IN,CACHED,OUT[,WRITE]",
        "Use these prices for input, cached input, output and cache writes, in US dollars per "
        "million tokens, such as 3,0.3,15.",
    ),
    "ideal_cache": switch(
        "When replaying a log, leave out its cache misses that no cache rule explains."
    ),
    "jobs": Flag(
        parse_positive,
        "N",
        "Play N trials at once.",
        if_absent="one for each core if there are several logs, or else 1",
    ),
    "scheduler": Flag(text, "ADDRESS", "Run simulated trials on the Dask cluster at this address."),
    "out": Flag(
        expand_home, "DIR", "The folder to store the run in.", if_absent="results/<time>-<scenario>"
    ),
    "resume": Flag(
        expand_home,
        "DIR",
        "Continue the unfinished run in this folder. If it used your own arms or a real endpoint, "
        "give those flags again.",
    ),
    "replay": Flag(
        expand_home,
        "DIR",
        "Run again with the responses recorded in this folder, and fail if a request differs. If "
        "the run used your own arms, give them again.",
    ),
    "chart": choice(
        "prompt|growth|cost|ratio|loss", "Draw this one chart as SVG, instead of the report."
    ),
    "show.arm": Flag(text, "ARM", "The arm that made the call, as you typed it for the run."),
    "call": Flag(
        parse_positive,
        "N",
        "The number of the call. Calls count from 1, as in the run's usage.jsonl.",
    ),
    "scenario": Flag(text, "NAME", "Which scenario, if the run has several."),
    "show.provider": Flag(text, "NAME", "Which provider, if the run has several."),
    "repeat": Flag(
        parse_positive, "N", "Which repeat, if the run has several.", if_absent="the first"
    ),
    "full": switch("Print every message in full."),
    "check.baseline": Flag(expand_home, "RUN", "The folder of the earlier run to compare with."),
    "nightly.out": Flag(
        expand_home, "DIR", "The folder that holds every night's runs.", default="results/nightly"
    ),
    "tune.arm": Flag(
        parse_arm,
        "ARM",
        "Search only this arm from `outlast list`, or add your own FILE.py to the search. Repeat "
        "the flag for each.",
    ),
    "tune.jobs": _JOBS_OF_A_SEARCH,
    "import_log.output": Flag(
        expand_home,
        "PATH",
        "The file or folder to write. An earlier import is replaced only if you have not edited "
        "it.",
    ),
    "redact": switch(
        "Replace all text, names and paths with filler, and keep the sizes and structure."
    ),
    "explain.trace": Flag(expand_if_path, "", ""),
    "explain.provider": _PROVIDER_OF_A_TRACE,
    "keys": switch("Also print the hashes of each request's prefixes, to show where two diverge."),
    "fail_on": Flag(
        text,
        "WHAT",
        "Exit with code 1 if this is found: break, miss, any, warning or the name of a cause. "
        "Separate several with commas.",
    ),
    "allow": Flag(
        text, "CAUSE", "A cause that you intend, such as compaction, which --fail-on then ignores."
    ),
    "explain.model": Flag(
        text, "NAME", "Price every request as this model, instead of the one that it names."
    ),
    "all": switch("List every break and miss, and not only the most expensive."),
    "since": Flag(
        text,
        "DATE",
        "Count only calls from this time on. Give a date, a time, yesterday, or an age such as "
        "7d, 1w or 1mo.",
    ),
    "until": Flag(text, "DATE", "Count only calls up to this time, or to the end of this date."),
    "split": Flag(
        text,
        "DATE",
        "Compare the sessions before this date or time with those after it, to see whether a "
        "change saved money.",
    ),
    "by": choice(
        "session|project|model|day|agent|tool|file",
        "What to break the bill down by.",
        default="session",
    ),
    "prices": Flag(
        expand_home,
        "FILE",
        "A YAML file of prices for the models in your logs. They replace list prices, and costs "
        "that a log records.",
    ),
    "advise.since": Flag(
        text,
        "DATE",
        "Use only sessions that were active from this time on. Give a date, a time, or an age "
        "such as 7d.",
    ),
    "advise.until": Flag(
        text, "DATE", "Use only sessions that were active up to this date or time."
    ),
    "advise.max_missing": Flag(
        _share_of_whole,
        "SHARE",
        "Advise a setting only if at most this share of model calls quote text that it has "
        "dropped.",
        default="5%",
    ),
    "spend.jobs": Flag(parse_positive, "N", "Read N logs at once.", if_absent="one for each core"),
    "advise.seed": Flag(
        parse_integer, "N", "The seed that picks the sample of sessions.", default="0"
    ),
    "advise.all": switch("Replay every session, instead of a sample of 60 for each agent."),
    "advise.jobs": Flag(
        parse_positive, "N", "Replay N sessions at once.", if_absent="one for each core"
    ),
    "upstream": Flag(
        text, "URL", "The base URL that the agent uses now, such as http://localhost:8080/v1."
    ),
    "record.port": Flag(
        parse_port, "N", "The port to listen on. 0 takes any free port.", default="8001"
    ),
    "record.out": Flag(
        expand_home,
        "DIR",
        "A new folder to store the recording in.",
        if_absent="results/<time>-recording",
    ),
    "record.provider": _PROVIDER_OF_A_TRACE,
    "cold_run": Flag(expand_home, "PATH", "The run that fills the cache."),
    "warm_run": Flag(expand_home, "PATH", "The run that should read from it."),
    "compare.arm": _ARM_OF_A_FOLDER,
    "prompts.arm": _ARM_OF_A_FOLDER,
    "prompts.by": choice(
        "heading|folder|name",
        "How to tell which prompts are copies of one another: by their first heading, their "
        "folder, or their file name without its number.",
        default="heading",
    ),
    "prompts.out": Flag(expand_home, "DIR", "Also write the prompts to this new folder."),
    "port": Flag(parse_port, "N", "The port to listen on. 0 takes any free port.", default="8000"),
    "host": Flag(text, "HOST", "The address to listen on.", default="127.0.0.1"),
    "serve.context_limit": Flag(
        parse_positive, "N", "The size of the context window in tokens, instead of the provider's."
    ),
    "serve.seed": Flag(
        parse_count, "N", "The seed for replies, cache misses and failures.", default="0"
    ),
    "delay": Flag(
        parse_seconds, "TIME", "Wait this long before each answer, such as 2s.", default="0"
    ),
    "fail_rate": Flag(
        parse_amount, "NUMBER", "The share of requests that should fail, from 0 to 1.", default="0"
    ),
    "fault": Flag(
        text,
        "KIND",
        "How those requests fail: 429, 5xx, cut or stall. Repeat the flag for several.",
        if_absent="all",
    ),
    "calibrate.output": Flag(expand_home, "FILE", "A new file to write the profile to."),
    "calibrate.provider": Flag(
        expand_home,
        "PROVIDER",
        "A provider or profile file to start from, for its API settings and prices.",
    ),
    "tokenizer": Flag(
        expand_home,
        "NAME",
        "The tokenizer to count with: a tiktoken encoding, a tokenizer.json file or a model on "
        "the Hugging Face Hub.",
    ),
    "lifetime": Flag(
        parse_seconds,
        "TIME",
        "Also measure the cache's lifetime, up to this long, such as 10m. That can take 7 times "
        "as long.",
    ),
    "say": Flag(expand_if_path, "", "Called with what the command would print."),
}
_ENDPOINT = {
    "live": switch("Call the provider's real endpoint, which may cost money."),
    "base_url": Flag(
        text, "URL", "Call the endpoint at this URL, such as http://localhost:8080/v1."
    ),
    "model": Flag(text, "NAME", "The model to use, instead of the provider's default."),
    "api": choice(
        "chat|anthropic|responses", "The API to use, instead of the one in the provider's profile."
    ),
    "api_key_env": Flag(text, "NAME", "The environment variable that holds the API key."),
    "stream": Flag(
        bool,
        "",
        "Whether to stream replies, which lets Outlast time the first token.",
        default="--stream",
    ),
    "replies": choice(
        "script|live",
        "Which replies go into the history: the scenario's, or the live model's.",
        default="script",
    ),
    "real_time": switch("In a live run, really wait through the scenario's pauses."),
    "probe": switch("Ask the live model to recall each of the scenario's planted facts."),
    "spot_check": Flag(
        parse_positive,
        "N",
        "Test whether an arm's losses matter: simulate the run, and ask the real model what it "
        "would do at N steps of each arm. It needs --live or --base-url.",
    ),
    "allow_outside_files": switch(
        "Let a scenario send hidden files, and files from any folder, to the endpoint."
    ),
    "max_cost": Flag(
        parse_amount,
        "USD",
        "Stop before a call could take the total cost above this many US dollars.",
        if_absent="$5 for a real endpoint, or $1 for `outlast nightly`",
    ),
    "max_total_tokens": Flag(
        parse_count,
        "N",
        "Stop before a call could take the total above this many tokens.",
        if_absent="2M for a real endpoint that takes a key and has no known price",
    ),
    "retries": Flag(parse_count, "N", "How many times to retry a failed call.", default="6"),
    "timeout": Flag(
        parse_seconds,
        "TIME",
        "How long each attempt at a call may take. It is also the most that a filter or a proxy "
        "may take.",
        default="10m",
    ),
}
_TOLERANCES = {
    "cost_tolerance": Flag(
        parse_share, "SHARE", "How much more the same work may cost.", default="2%"
    ),
    "endurance_tolerance": Flag(
        parse_share, "SHARE", "How much sooner the context may run out.", default="0%"
    ),
    "cached_tolerance": Flag(
        parse_share, "SHARE", "How many points the share of cached tokens may fall.", default="2%"
    ),
    "kept_tolerance": Flag(
        parse_share,
        "SHARE",
        "How far `kept` may fall. That is the share of the text that is still sent word for word.",
        if_absent="no limit",
    ),
    "missing_tolerance": Flag(
        parse_share,
        "SHARE",
        "How far `missing` may rise. That is the share of model calls that quote dropped text.",
        default="2%",
    ),
    "break_tolerance": Flag(
        parse_count, "N", "How many more cache breaks there may be.", default="0"
    ),
    "loss_tolerance": Flag(
        parse_count,
        "N",
        "How far the report's `lost` and `forgotten` counts may each rise.",
        default="0",
    ),
    "max_drift": Flag(
        parse_share,
        "SHARE",
        "Fail if a live run's token counts differ from the simulator's prediction by more than "
        "this, such as 10%.",
    ),
}
_BASELINE = Flag(text, "ARM", "The arm that the others are compared with.", if_absent="prefix")
_REPORT = {
    "per_turn": switch("Add a table that compares the arms turn by turn."),
    "baseline": _BASELINE,
    "run.baseline": replace(_BASELINE, parse=parse_arm),
    "min_kept": Flag(
        _share_of_whole,
        "SHARE",
        "An arm can win only if it keeps this share of the text, such as 80%.",
    ),
    "max_missing": Flag(
        _share_of_whole,
        "SHARE",
        "An arm can win only if at most this share of model calls quote text that it has dropped.",
        default="5%",
    ),
    "format": Flag(
        text,
        "",
        "The format of the report.",
        if_absent="the one that the extension of --output implies, or else {first}",
    ),
    "output": Flag(
        expand_home,
        "FILE",
        "Write the report to this file instead of printing it. A log or other input is never "
        "replaced.",
    ),
}
_FLAGS = {
    **_OPTIONS,
    **_in_section(HelpSection.ENDPOINT, _ENDPOINT),
    **_in_section(HelpSection.TOLERANCES, _TOLERANCES),
    **_in_section(HelpSection.REPORT, _REPORT),
}
