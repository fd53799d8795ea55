"""What users' programs and stored files rely on. Lines here are added, never changed or removed."""

import inspect
import json
import pydoc
import shutil
from pathlib import Path

import click
import pytest

import outlast
from outlast import bundled
from outlast.cli import outlast as commands
from support.logs import save
from support.sessions import session

STORED = Path(__file__).parent / "fixtures/format-1"

NAMES = {
    "advise calibrate check compare explain import_log prompts report run spend tune Arm": "",
    "messages_arm serve record": "",
    "LLM": "complete client async_client",
    "OutlastError": "exit_code",
    "Context": """items sections tools inline system of with_items with_system with_tools append
        swap remove clear repeated_reads with_cache cache_lifetime keep_warm""",
    "Env": """turn step limit reply_tokens idle prices cache share is_over tokens complete
        is_sub_agent""",
    "Item User Note Summary CacheMarker": "text turn step intact with_text",
    "Reminder": "own_message",
    "Reply": "reasoning",
    "ToolCall Command": "id name arguments label batch",
    "FileRead": "path lines version view refetched",
    "FileEdit": "paths versions",
    "Tool": "name description parameters",
    "Section": "parts text name is_path varies volatility lift",
    "Varies": "NEVER BY_LANE BY_COPY BY_CALL",
}
OUTPUT = "--format --output"
ENDPOINT = """--provider --live --base-url --model --api-key-env --price --max-cost --token-budget
    --retries --timeout"""
TRIALS = "--arm --turns --context-limit --repeats"
TOLERANCES = """--cost-tolerance --endurance-tolerance --cached-tolerance --kept-tolerance
    --break-tolerance --loss-tolerance --max-drift"""
FLAGS = {
    "run": f"""{TRIALS} {ENDPOINT} {OUTPUT} --seed --stream --no-stream --replies --real-time
        --probe --allow-outside-files --jobs --scheduler --out --resume --replay --per-turn
        --baseline --min-kept --max-missing --ideal-cache --api""",
    "report": f"{OUTPUT} --per-turn --baseline --chart --min-kept --max-missing",
    "show": f"{OUTPUT} --arm --call --scenario --provider --repeat --full",
    "check": f"{OUTPUT} {TOLERANCES} --baseline",
    "tune": f"""{TRIALS} {OUTPUT} --min-kept --max-missing --provider --price --ideal-cache --seed
        --scheduler --jobs""",
    "import": "--output --redact",
    "explain": f"{OUTPUT} --provider --keys --fail-on --allow --model --prices --all",
    "record": "--upstream --port --out --provider",
    "compare": f"{OUTPUT} --cold-run --warm-run --arm",
    "prompts": f"{OUTPUT} --group-by --arm --save",
    "serve": "--provider --port --host --context-limit --seed --delay --fail-rate --fault",
    "calibrate": f"{ENDPOINT} --output --tokenizer --lifetime --stream --no-stream",
    "nightly": f"{TRIALS} {ENDPOINT} {OUTPUT} {TOLERANCES} --nights --allow-outside-files",
    "spend": f"{OUTPUT} --since --until --by --prices",
    "advise": f"{OUTPUT} --since --until --prices --max-missing --jobs",
    "list": OUTPUT,
    "init": "",
}
# Each function's command, and the name of its first parameter.
FUNCTIONS = {
    "run": ("run", "scenarios"),
    "report": ("report", "runs"),
    "check": ("check", "run"),
    "tune": ("tune", "scenarios"),
    "explain": ("explain", "trace"),
    "compare": ("compare", None),
    "prompts": ("prompts", "folder"),
    "import_log": ("import", "log"),
    "calibrate": ("calibrate", None),
    "spend": ("spend", "paths"),
    "advise": ("advise", "paths"),
}
TRIAL_KEYS = """scenario arm provider repeat status turns_completed exhausted_turn exhausted_step
    calls prompt_tokens cached_tokens cache_write_tokens output_tokens cost breaks rereads lost
    forgotten kept missing bound"""
TALLY_KEYS = """calls prompt_tokens cached_tokens cache_write_tokens output_tokens input_cost cost
    unpriced_calls"""
ARMS = """prefix drop-clean-reads dedupe-reads reminder-inline reminder-in-own-message cache-aware
    supersede-reads mask-observations clear-tool-results truncate-outputs sliding-window summarise
    stable-paths volatile-last hindsight keep-warm claude-code codex opencode pi gemini-cli"""


def test_the_public_names():
    assert set(outlast.__all__) >= {name for names in NAMES for name in names.split()}
    for names, members in NAMES.items():
        for name in names.split():
            value = getattr(outlast, name)
            assert set(members.split()) <= {
                *dir(value),
                *getattr(value, "__dataclass_fields__", ()),
            }


def test_the_commands_and_their_flags():
    context = click.Context(commands)
    found = {
        name: {
            flag
            for option in commands.get_command(context, name).params
            if isinstance(option, click.Option)
            for flag in (*option.opts, *option.secondary_opts)
        }
        for name in commands.list_commands(context)
    }
    for name, flags in FLAGS.items():
        assert found[name] >= set(flags.split())


@pytest.mark.parametrize("function", FUNCTIONS)
def test_each_flag_is_a_keyword_that_help_shows(function):
    command, positional = FUNCTIONS[function]
    flags = set(FLAGS[command].split()) - {"--no-stream", *OUTPUT.split()}
    keywords = {flag[2:].replace("-", "_") for flag in flags}
    parameters = inspect.signature(getattr(outlast, function)).parameters
    assert set(parameters) >= keywords
    assert positional in (None, next(iter(parameters)))
    shown = pydoc.render_doc(getattr(outlast, function))
    assert [keyword for keyword in keywords if f"\n        {keyword}: " not in shown] == []


def test_the_modules_that_the_manual_once_showed():
    from outlast.analysis.summary import summarise
    from outlast.ledger.folder import read_run
    from outlast.reports.render import render

    run = read_run(STORED / "run")
    assert summarise(run.trials[0]).cost == pytest.approx(0.0061858)
    assert "| prefix" in render([run], "markdown", per_turn=True, baseline="prefix")


def test_the_bundled_arms():
    assert set(bundled.arms()) >= set(ARMS.split())


def test_a_stored_run_opens_whole(cli):
    trial = outlast.report(STORED / "run")["trials"][0]
    assert set(TRIAL_KEYS.split()) <= set(trial)
    # The sums of the stored lines, the compaction's left out.
    assert (trial["calls"], trial["prompt_tokens"], trial["cached_tokens"]) == (12, 5809, 4269)
    assert trial["cost"] == pytest.approx(0.0061858)
    assert "Plan only." in cli("show", STORED / "run", "--arm", "prefix", "--call", 1).out
    assert outlast.explain(STORED / "run")["requests"] == 26


def test_a_stored_scenario_and_profile_still_send_what_they_sent():
    shutil.copytree(STORED, "stored")
    stored = outlast.report("stored/run")["trials"]
    assert outlast.run(replay="stored/run")["trials"] == stored
    assert outlast.run(resume="stored/run")["trials"] == stored


def test_new_runs_write_every_key_of_format_1():
    outlast.run("smoke", arm="prefix", turns=1, out="new")
    for name in ("usage.jsonl", "trials.jsonl"):
        old, new = (Path(run, name).read_text().splitlines()[0] for run in (STORED / "run", "new"))
        assert set(json.loads(old)) <= set(json.loads(new))


def test_python_callers_get_errors_not_exits():
    with pytest.raises(outlast.OutlastError, match="Did you mean 'turns'") as raised:
        outlast.run("smoke", turn=1)
    assert raised.value.exit_code == 2
    with pytest.raises(outlast.OutlastError, match="too small"):
        outlast.run("smoke", turns=0)


def test_the_keys_of_spend_and_advise():
    log = save("log.jsonl", session([600]))
    bill, [agent] = outlast.spend(log), outlast.advise(log, jobs=1)["agents"]
    assert bill.keys() >= {"total", "by_charge", "by_content", "sessions", "models", "skipped"}
    for row in (bill["total"], *bill["sessions"], *bill["models"]):
        assert row.keys() >= {*TALLY_KEYS.split()}
    assert agent.keys() >= {"agent", "recorded_cost", "replayed_cost", "advice", "together"}
    assert agent["advice"][0].keys() >= {"setting", "now", "value", "saving", "lossless", "missing"}
