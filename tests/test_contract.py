"""Pins the names, flags and keys that the manual documents. A removal needs an upgrade step."""

import ast
import importlib.util
import inspect
import json
import pydoc
from pathlib import Path

import click
import pytest

import outlast
from outlast import bundled
from outlast.bench.scenario.schema import Scenario
from outlast.cli import outlast as commands
from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.llm.providers.prices import Prices
from outlast.llm.providers.profile import Provider
from outlast.llm.server.app import make_app
from support.logs import save
from support.sessions import MODEL, session

NAMES = {
    "advise calibrate check compare explain import_log prompts report run spend tune Arm": "",
    "messages_arm serve record sweep": "",
    "LLM": "complete client async_client",
    "OutlastError": "exit_code",
    "Context": """items sections tools inline system of with_items with_system with_tools append
        swap remove clear repeated_reads with_cache""",
    "Env": """turn step limit reply_tokens idle prices cache share is_over tokens complete
        is_sub_agent""",
    "Item User Note Summary CacheMarker": "text turn step intact with_text",
    "ToolCall FileRead FileEdit Command": "refetched",
    "Reminder": "own_message",
    "Reply": "reasoning",
    "ToolCall Command": "name arguments",
    "FileRead": "path",
    "FileEdit": "paths",
    "Tool": "name description parameters",
    "Section": "volatility",
    "Varies": "",
}
OUTPUT = "--format --output"
ENDPOINT = """--provider --live --base-url --model --api-key-env --price --max-cost
    --retries --timeout"""
TRIALS = "--arm --turns --context-limit --repeats"
TOLERANCES = """--cost-tolerance --endurance-tolerance --cached-tolerance --kept-tolerance
    --break-tolerance --loss-tolerance --max-drift --missing-tolerance"""
FLAGS = {
    "run": f"""{TRIALS} {ENDPOINT} {OUTPUT} --seed --stream --no-stream --replies --real-time
        --probe --allow-outside-files --jobs --scheduler --out --resume --replay --per-turn
        --baseline --min-kept --max-missing --ideal-cache --api --max-total-tokens --prices
        --set --spot-check""",
    "sweep": f"""{TRIALS} {OUTPUT} --vary --set --provider --model --price --prices --ideal-cache
        --seed --scheduler --jobs --baseline --min-kept --max-missing""",
    "report": f"{OUTPUT} --per-turn --baseline --chart --min-kept --max-missing",
    "show": f"{OUTPUT} --arm --call --scenario --provider --repeat --full",
    "check": f"{OUTPUT} {TOLERANCES} --baseline",
    "tune": f"""{TRIALS} {OUTPUT} --min-kept --max-missing --provider --price --ideal-cache --seed
        --scheduler --jobs --prices --set""",
    "import": "--output --redact --prices",
    "explain": f"{OUTPUT} --provider --keys --fail-on --allow --model --prices --all",
    "record": "--upstream --port --out --provider",
    "compare": f"{OUTPUT} --cold-run --warm-run --arm",
    "prompts": f"{OUTPUT} --arm --by --out",
    "serve": "--provider --port --host --context-limit --seed --delay --fail-rate --fault",
    "calibrate": f"""{ENDPOINT} --output --tokenizer --lifetime --stream --no-stream --api
        --max-total-tokens""",
    "nightly": f"""{TRIALS} {ENDPOINT} {OUTPUT} {TOLERANCES} --allow-outside-files --out
        --api --max-total-tokens""",
    "spend": f"{OUTPUT} --since --until --by --prices --split --jobs",
    "advise": f"{OUTPUT} --since --until --prices --max-missing --jobs --seed --all --scheduler",
    "list": OUTPUT,
    "init": "--kind",
}
# Each function's command, and the name of its first parameter.
FUNCTIONS = {
    "run": ("run", "scenarios"),
    "report": ("report", "runs"),
    "check": ("check", "run"),
    "sweep": ("sweep", "scenarios"),
    "tune": ("tune", "scenarios"),
    "explain": ("explain", "trace"),
    "compare": ("compare", None),
    "prompts": ("prompts", "folder"),
    "import_log": ("import", "log"),
    "calibrate": ("calibrate", None),
    "spend": ("spend", "paths"),
    "advise": ("advise", "paths"),
}
ARMS = """prefix drop-clean-reads dedupe-reads reminder-inline reminder-in-own-message cache-aware
    supersede-reads mask-observations clear-tool-results truncate-outputs sliding-window summarise
    stable-paths volatile-last hindsight keep-warm claude-code codex opencode pi gemini-cli
    offload-outputs defer-tools anthropic-clearing anthropic-compaction openai-compaction"""
AGENTS = "real-claude-code real-codex real-gemini-cli real-omp real-opencode real-pi"
ARM_SETTINGS = {
    "cache-aware drop-clean-reads supersede-reads": "after",
    "clear-tool-results": "trigger keep at_least",
    "keep-warm": "minutes",
    "mask-observations": "keep every",
    "sliding-window": "budget down_to",
    "summarise": "threshold keep summary_tokens reuse_prefix",
    "truncate-outputs": "max_tokens",
    "claude-code": """autoCompactEnabled autoCompactWindow promptCacheTtl subagentPromptCacheTtl
        bashOutputMaxChars""",
    "codex": "model_auto_compact_token_limit model_context_window tool_output_token_limit",
    "gemini-cli": """compressionThreshold truncateToolOutputThreshold protectionThresholdTokens
        minPrunableThresholdTokens""",
    "opencode": "auto reserved prune preserve_recent_tokens max_bytes max_lines",
    "pi": "enabled reserveTokens keepRecentTokens cacheWarming PI_CACHE_RETENTION",
}
SCENARIOS = """agent-day analysis bugfix clock debug-loop fan-out marathon plan-mode
    relearn-codebase relearn-skill review smoke incidents support long-refactor"""
PROVIDERS = """anthropic-1h anthropic claude-openrouter deepseek-chat deepseek-v4-flash deepseek
    gemini generic groq llama-cpp moonshot ollama openai-blocks openai-responses openai openrouter
    sglang vllm xai zai"""
CAUSES = """clock counter random-id path memory tools-added tools-removed tools-reordered
    tools-edited key-order arguments-reserialised call-ids-rewritten reminder-removed result-pruned
    result-superseded reasoning-stripped whitespace messages-reordered message-moved sliding-window
    compaction model-changed cache-key-changed effort-changed tool-choice-changed billing-line
    edited system-changed tools-changed parameters-changed history-changed session-resumed
    no-markers history-unmarked marker-stuck lookback-exceeded too-many-markers
    lifetimes-out-of-order below-minimum unknown expiry provider-miss output-schema-changed"""
FORMATS = {
    "run report spend advise sweep": "table markdown json csv html",
    "show tune explain compare prompts nightly list": "table markdown json",
    "check": "table markdown json junit",
}
ROUTES = """POST:/v1/chat/completions POST:/v1/messages POST:/v1/messages/count_tokens
    POST:/v1/responses POST:/v1/responses/input_tokens GET:/v1/models"""
# The names that each adapter exports, and the keywords of its `as_arm`.
ADAPTERS = {
    "langchain": ("as_arm model", "context summary_tokens"),
    "pydantic_ai": ("as_arm", "deps summary_tokens"),
    "openai_agents": ("as_arm", "input_filter context"),
}
# From here on, the keys at each dotted path. A path passes through lists.
JSON_KEYS = {
    "spend": {
        "": "format total by_charge by_content sessions models days skipped notes",
        "by_charge": """cache_reads new_content rewritten_after_expiry rewritten_otherwise output
            unsplit""",
        "by_content": """opening_prompt file_reads command_output arguments reasoning messages
            not_logged""",
        "sessions": "session agent project title path started model",
        "models": "model",
        "days": "day",
        "skipped": "path reason",
        "sessions models days total": """calls prompt_tokens cached_tokens cache_write_tokens
            output_tokens input_cost cost unpriced_calls estimated_output_calls""",
    },
    "advise": {
        "": "format agents unpriced skipped",
        "agents": """agent sessions recorded_cost replayed_cost dearest_log advice together
            lossless_together""",
        "agents.together": "settings",
        "skipped": "path reason",
        "agents.advice": "setting now value",
        "agents.advice agents.together agents.lossless_together": """saving share helps hurts
            lossless added_compactions forgotten lost missing finishes""",
    },
    "explain": {
        "": """format provider models logs requests conversations appends append_share
            breaks_per_100_calls calls_with_usage uncached_share cost lost_cost rewritten_cost
            explained_share unpriced_models breaks misses warnings causes depths passed""",
        "breaks": """request previous cause prompt_tokens reread_tokens cost advice trial call model
            log time detail section message position before after predicted""",
        "misses": """request previous cause prompt_tokens reread_tokens cost advice trial call model
            log time detail cached_tokens idle_seconds""",
        "causes": "cause calls reread_tokens cost kind",
        "depths": "from_tokens calls breaks reread_tokens",
    },
    "run": {
        "": "format trials comparisons verdicts",
        "trials": """scenario arm provider repeat status message turns_completed steps_completed
            exhausted_turn exhausted_step projected_exhausted_turn projected_exhausted_step calls
            prompt_tokens cached_tokens cache_write_tokens output_tokens cached_share
            final_prompt_tokens growth_per_turn growth_per_step dropped_tokens cost cost_per_turn
            bound energy_joules breaks breaks_per_100_calls rereads reads repeat_read_share lost
            lost_what forgotten missing kept dropped dropped_replies_early summaries pings
            stale_copies facts_asked facts_held facts_unknown facts_kept facts_recalled changed
            read_prices summariser_failed warnings apart predicted stalls""",
        "comparisons": """scenario arm provider baseline measure steps_compared ratio ratio_low
            ratio_high prompt_ratio cheaper_from_turn cheaper_from_step""",
        "verdicts": """scenario provider baseline winner cheapest longest contenders forgetful
            cut_short measure lossless lossy may_drop_because price_switch recorded text""",
        "verdicts.recorded": """calls prompt_tokens cached_tokens cached_share final_prompt_tokens
            cost input_cost as_logged prompt_error cost_error input_cost_error costed_calls
            input_cost_only cost_error_after_warm_start misses_from_log""",
    },
}
STORED_KEYS = {
    "run.json": {
        "": "format revision created versions live settings scenarios providers trials",
        "settings": """scenarios arms providers from_python baseline min_kept max_missing turns
            context_limit repeats seed price ideal_cache live base_url api_key_env model api stream
            replies real_time probe allow_outside_files max_cost token_budget retries timeout jobs
            scheduler working_directory prices""",
        "scenarios.log": "source digest description tool_style turns imported models as_logged",
        "trials": "scenario arm provider repeat salt context_limit arm_digest",
    },
    "usage.jsonl": {
        "": """scenario arm provider repeat conversation turn step call purpose status sent error
            time prompt_tokens cached_tokens cache_write_tokens output_tokens reasoning_tokens cost
            input_cost model cost_source work_cost budget_cost budget_tokens energy_joules
            latency_ms ttft_ms attempts resumed local_tokens scripted_output_tokens reusable_tokens
            predicted_cached_tokens modelled_ttft_ms recorded_prompt_tokens recorded_cached_tokens
            recorded_cache_write_tokens recorded_output_tokens recorded_input_cost recorded_cost
            miss_from_log system_prompt_hash tool_manifest_hash history_hash prefix_hash
            break_section dropped_tokens rereads ends_turn changed lost missing dropped
            dropped_replies_early forgotten kept stale_copies reads repeat_reads facts_asked
            facts_held facts_unknown recalled""",
    },
    "trials.jsonl": {
        "": """scenario arm provider repeat status message lines warnings summariser_failed bound
            read_prices""",
    },
    "trace.jsonl": {
        "": "id body trial conversation call time params tools messages exchange",
    },
}
WRITTEN_KEYS = {
    "scenario": {
        "": """format name description context_limit arms tool_style system paths tools files facts
            fan_out send_reasoning refetch_tokens imported_from models tokens turns""",
        "turns": """idle restart compact add_tools model scale found_cached cache_miss repeat turns
            pick user reminder plant ask needs uses id steps reply reasoning reply_idle before_reply
            recorded interrupted""",
        "turns.steps": """idle restart compact add_tools model scale found_cached cache_miss id read
            lines edit change run tool arguments output plant depth parallel agent say reasoning
            uses recorded""",
        "turns.before_reply": "idle restart compact add_tools model scale found_cached cache_miss",
        "turns.steps.parallel": "id read lines edit change run tool arguments output plant depth",
        "turns.steps.agent": "name system tools task steps reply turns",
        "turns.compact": "summary keep_steps at_tokens inherited",
        "turns.recorded": """prompt_tokens cached_tokens cache_write_tokens output_tokens input_cost
            cost""",
        "turns.reply": "text file tokens seed per",
        "tools": "name description parameters",
        "facts": "statement question answer",
        "fan_out": "lanes copies concurrency warm_up",
        "models": "name provider context_limit prices cache",
    },
    "profile": {
        "": """name description base_url api api_key_env model context_limit prices price_provider
            price_source cache tokens prefill_speed quirks headers body""",
        "cache": """rule block minimum shortfall ttl grace capacity last_prompt_only lookback
            bills_writes first output isolation_field miss_rate source assumed""",
        "prices": "input cached cache_write cache_write_1h output tiers",
        "prices.tiers": "input cached cache_write cache_write_1h output above",
        "quirks": """output_limit temperature assistant_fields tool_call_fields reasoning_field
            reasoning_reserve cache_control markers session_field session_header silent_on_miss
            cached_count_hint""",
        "tokens": """encoding huggingface scale per_request per_message per_reply per_tool_result
            per_tool_batch per_tool_call per_tool_list per_tool tools_json""",
    },
    "prices": {
        "": "input cached cache_write output tiers cache_write_1h",
    },
}


def pairs(pinned):
    return {
        (at, name)
        for ats, names in pinned.items()
        for at in ats.split() or [""]
        for name in names.split()
    }


def keys_in(value, path=""):
    for each in value if isinstance(value, list) else [value]:
        for key, inner in each.items() if isinstance(each, dict) else ():
            yield path, key
            yield from keys_in(inner, f"{path}.{key}".lstrip("."))


def keys_allowed(schema, definitions, path=""):
    """By a JSON Schema. A mapping with names of the user's own is passed through, as a list is."""
    if not isinstance(schema, dict) or path.count(".") > 2:
        return
    schema = definitions.get(schema.get("$ref", "").rpartition("/")[2], schema)
    for inner in (*schema.get("anyOf", ()), *map(schema.get, ("items", "additionalProperties"))):
        yield from keys_allowed(inner, definitions, path)
    for key, inner in schema.get("properties", {}).items():
        yield path, key
        yield from keys_allowed(inner, definitions, f"{path}.{key}".lstrip("."))


def telling_logs():
    """With a miss, a break, something to advise and a file to skip."""
    save("logs/stray.txt", [])
    save("logs/other.jsonl", session([5], models=[MODEL, "claude-opus-4-5"], name="other"))
    return save("logs/log.jsonl", session([600] * 4))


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


def test_python_callers_get_errors_not_exits():
    with pytest.raises(outlast.OutlastError, match="Did you mean 'turns'") as raised:
        outlast.run("smoke", turn=1)
    assert raised.value.exit_code == 2
    with pytest.raises(outlast.OutlastError, match="too small"):
        outlast.run("smoke", turns=0)


@pytest.mark.parametrize("command", JSON_KEYS)
def test_every_json_key(command):
    log = telling_logs()
    subject, keywords = {
        "spend": ("logs", {"by": "day"}),
        "advise": ("logs", {"jobs": 1}),
        "explain": ("logs", {"fail_on": "break"}),
        "run": (log, {"arm": "prefix"}),
    }[command]
    found = getattr(outlast, command)(subject, **keywords)
    assert pairs(JSON_KEYS[command]) - set(keys_in(found)) == set()


def test_every_stored_key():
    outlast.run(telling_logs(), arm="prefix", out="new")
    for name, pinned in STORED_KEYS.items():
        text = Path("new", name).read_text()
        records = [*map(json.loads, text.splitlines() if name.endswith(".jsonl") else [text])]
        assert pairs(pinned) - set(keys_in(records)) == set()


def test_every_key_that_users_write():
    for name, model in (("scenario", Scenario), ("profile", Provider), ("prices", Prices)):
        schema = model.model_json_schema()
        assert pairs(WRITTEN_KEYS[name]) - set(keys_allowed(schema, schema["$defs"])) == set()


def test_the_names_that_flags_take(cli):
    assert set(bundled.arms()) >= set(ARMS.split())
    assert set(bundled.agents()) >= set(AGENTS.split())
    assert set(bundled.scenarios()) >= set(SCENARIOS.split())
    assert set(bundled.providers()) >= set(PROVIDERS.split())
    assert set(map(str, Cause)) >= set(CAUSES.split())
    arms = cli("list", "--format", "json").json["arms"]
    assert pairs(ARM_SETTINGS) <= {(arm["name"], key) for arm in arms for key in arm["settings"]}
    assert pairs(FORMATS) <= {
        (name, format)
        for name, command in commands.commands.items()
        for option in command.params
        if option.name == "format"
        for format in option.type.choices
    }


def test_the_routes_of_serve():
    routes = make_app(Provider()).router.routes()
    assert {f"{each.method}:{each.resource.canonical}" for each in routes} >= set(ROUTES.split())


def test_the_keywords_of_what_is_no_command():
    for function, keywords in (
        (outlast.serve, FLAGS["serve"]),
        (outlast.record, FLAGS["record"]),
        (outlast.messages_arm, "function carry"),
        (outlast.LLM.complete, "messages max_tokens"),
        (outlast.Context.with_cache, "lifetime keep_warm"),
    ):
        names = {word.lstrip("-").replace("-", "_") for word in keywords.split()}
        assert set(inspect.signature(function).parameters) >= names


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_the_adapters(adapter):
    """From their source, as their libraries need not be installed."""
    source = Path(importlib.util.find_spec(f"outlast.adapters.{adapter}").origin).read_text()
    body = ast.parse(source).body
    values = {ast.unparse(n.targets[0]): n.value for n in body if isinstance(n, ast.Assign)}
    functions = {node.name: node.args for node in body if isinstance(node, ast.FunctionDef)}
    names, keywords = (set(each.split()) for each in ADAPTERS[adapter])
    assert set(ast.literal_eval(values["__all__"])) & {*values, *functions} >= names
    as_arm = functions["as_arm"]
    assert {each.arg for each in (*as_arm.args, *as_arm.kwonlyargs)} >= keywords


@pytest.mark.outlast(provider="anthropic", context_limit="32k")
def test_the_pytest_fixture(outlast_endpoint):
    members = {"base_url", "reply", "requests", "explain", "assert_no_breaks"}
    assert set(dir(outlast_endpoint)) >= members
    assert "allow" in inspect.signature(outlast_endpoint.assert_no_breaks).parameters
