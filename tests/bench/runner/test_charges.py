"""What an arm pays for its pings and for its own calls to a model."""

import pytest

import outlast
from outlast.llm.providers.load import load_provider
from support.playing import play

TWO_TURNS = """
    system: {tokens: 8000}
    turns: [{user: Hi., reply: Hello.}, {idle: 6m, user: Bye., reply: Bye.}]
"""
CHAT = """
    context_limit: 12k
    system: {tokens: 2000}
    turns: [{repeat: 12, idle: %s, user: {tokens: 900}, reply: {tokens: 100}}]
"""
HAIKU = "claude-haiku-4-5"


def summary_call(arm, provider="anthropic", idle="1s", **settings):
    played = play(CHAT % idle, arm, provider, **settings)
    return played, next(call for call in played.calls if call.purpose == "summary")


def test_the_pings_after_the_last_call_are_in_keep_warms_ratio(write):
    # One ping falls in the pause, and half an hour holds six more at 270 seconds each.
    result = outlast.run(
        write("s.yaml", TWO_TURNS), arm=["prefix", "keep-warm"], provider="anthropic"
    )
    assert [trial["pings"] for trial in result["trials"]] == [0, 1 + 6]
    costs = [trial["cost"] for trial in result["trials"]]
    assert result["comparisons"][1]["ratio"] == pytest.approx(costs[1] / costs[0])


def test_every_conversation_of_a_fan_out_pings_to_its_end_but_no_sub_agent_does():
    agent = {"agent": {"task": "Look.", "reply": "Seen."}}
    turns = [{"user": "Hi.", "steps": [agent], "reply": "Hello."}]
    scenario = {"fan_out": {"copies": 3, "concurrency": 1}, "turns": turns}
    [trial] = outlast.run(scenario, arm=["keep-warm"], provider="anthropic")["trials"]
    assert trial["pings"] == 3 * 6


def test_pi_pings_after_the_last_call_too():
    scenario = {"system": {"tokens": 250_000}, "turns": [{"user": "Hi.", "reply": "Hello."}]}
    # Pi pings only where that saves enough, which at these prices a small prompt does.
    [trial] = outlast.run(scenario, arm=["pi"], provider="anthropic", price="40,4,200,50")["trials"]
    assert trial["pings"] == 6


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
@pytest.mark.parametrize(
    ("settings", "idle", "reads"),
    [("", "1s", True), ("", "2h", False), (":reuse_prefix=false", "1s", False)],
)
def test_a_summary_call_reads_what_is_cached_and_writes_nothing(provider, settings, idle, reads):
    played, call = summary_call(f"summarise{settings}", provider, idle)
    assert call.cache_write_tokens == 0
    assert (call.cached_tokens > 0.8 * call.prompt_tokens) == reads
    assert played.steps[-1].cache_write_tokens > 0


def test_a_summary_call_that_asks_for_a_write_pays_for_it():
    arm = """
        from outlast import CacheMarker
        def arm(context, env):
            env.complete(context.append(CacheMarker()), 10)
            return context
    """
    _, call = summary_call(arm)
    assert call.cache_write_tokens > 2000


@pytest.mark.parametrize(
    "arm",
    [
        f"summarise:model={HAIKU}",
        "def arm(messages, llm):\n"
        f"    llm.complete(messages, 9, model={HAIKU!r})\n    return messages",
        "def arm(messages, llm):\n"
        f"    llm.client.chat.completions.create(model={HAIKU!r}, messages=messages)\n"
        "    return messages",
    ],
)
def test_another_model_has_its_own_prices_and_cache(arm):
    played, call = summary_call(arm)
    # Haiku 4.5 lists at $1 a million in, and $5 a million out.
    assert call.cost == pytest.approx((call.prompt_tokens + 5 * call.output_tokens) / 1e6)
    assert (call.model, call.cached_tokens) == (HAIKU, 0)
    assert "does not list" not in str(played.end.warnings)
    assert {step.model for step in played.steps} == {load_provider("anthropic").model}


def test_another_model_has_its_own_window():
    arm = f"""
        from outlast import Note
        def arm(context, env):
            long = context.append(Note("word " * 20_000))
            assert env.complete(long, 5) is None and env.complete(long, 5, {HAIKU!r})
            return context
    """
    assert play(CHAT % "1s", arm, "anthropic", turns=1).end.status == "completed"


@pytest.mark.parametrize(
    ("provider", "model"), [("anthropic", "any"), ("anthropic", "gpt-4o-mini"), ("generic", HAIKU)]
)
def test_a_model_that_the_provider_does_not_list_means_the_trials_own(provider, model):
    played, call = summary_call(f"summarise:model={model}", provider)
    assert call.model == played.steps[0].model and call.cached_tokens
    assert f"{model!r}, which {provider} does not list" in played.end.warnings[0]


@pytest.mark.parametrize(
    ("provider", "tokens"),
    # An image by address counts as 1,000 by 1,300 pixels: patches of 28, or 1.2 for each of 32.
    [("anthropic", 36 * 47), ("openai", 1.2 * 32 * 41)],
)
def test_an_image_that_an_arm_adds_is_charged_by_its_size(write, provider, tokens):
    def with_parts(*more):
        def arm(messages):
            system, first, *rest = messages
            text = {"type": "text", "text": first["content"]}
            return [system, first | {"content": [text, *more]}, *rest]

        return arm

    image = {"type": "image_url", "image_url": {"url": "https://example.com/page.png"}}
    scenario = write("s.yaml", TWO_TURNS.replace("idle: 6m, ", ""))
    without, with_image = (
        outlast.run(scenario, arm=arm, provider=provider)["trials"][0]
        for arm in (with_parts(), with_parts(image))
    )
    assert with_image["prompt_tokens"] - without["prompt_tokens"] == pytest.approx(
        2 * tokens, abs=4
    )
    assert with_image["cached_tokens"] - without["cached_tokens"] == pytest.approx(tokens, abs=128)
    assert with_image["breaks"] == with_image["dropped_tokens"] == 0
