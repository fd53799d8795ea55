import pytest

pytest.importorskip("pydantic_ai_harness")

from pydantic_ai import Agent, RunContext
from pydantic_ai.capabilities import CompactionThreshold, ProcessHistory
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai_harness.compaction import (
    ClearToolResults,
    InContextCompaction,
    SlidingWindowCompaction,
    SummarizingCompaction,
    WarnNearLimits,
)

from outlast.adapters.pydantic_ai import as_arm
from outlast.bench.plugins.messages import in_process
from support.adapting import (
    IDENTITY_CASES,
    SYSTEM,
    Understudy,
    assert_same_as_prefix,
    play_object,
    summaries,
    work,
)


def chat_model(answer):
    provider = OpenAIProvider(openai_client=in_process.async_client(answer))
    return OpenAIChatModel("any", provider=provider, profile={"context_window": 6_000})


def never_called(request):
    raise AssertionError("the user's own model was called")


@pytest.mark.parametrize(("scenario", "turns"), IDENTITY_CASES)
def test_conversion_changes_nothing(scenario, turns):
    assert_same_as_prefix(scenario, as_arm(lambda messages: messages), turns=turns)


async def restart_when_half_full(ctx: RunContext, messages):
    return messages[-3:] if (ctx.context_window_used or 0) > 0.5 else messages


@pytest.mark.parametrize(
    "strategies",
    [
        lambda: [ProcessHistory(restart_when_half_full)],
        lambda: [CompactionThreshold(fraction=0.5), ClearToolResults()],
        lambda: [CompactionThreshold(fraction=0.5), SlidingWindowCompaction(keep_messages=6)],
        lambda: [CompactionThreshold(tokens=2_500), SummarizingCompaction(keep_messages=6)],
        lambda: [
            CompactionThreshold(tokens=2_000, capability=(clear := ClearToolResults())),
            SlidingWindowCompaction(keep_messages=2),
            clear,
            WarnNearLimits(max_context_tokens=2_200),
        ],
    ],
)
def test_it_sends_what_a_real_agent_sends(known_summaries, strategies):
    scenario = work(16)
    played = play_object(scenario, as_arm(strategies()), context_limit=6_000)
    script = Understudy(played, play_object(scenario, "prefix"))
    agent = Agent(chat_model(script), instructions=SYSTEM, capabilities=strategies())

    @agent.tool
    def run_command(ctx: RunContext, command: str) -> str:
        return script.results[ctx.tool_call_id]

    history = []
    for text in script.users:
        history = agent.run_sync(text, message_history=history).all_messages()

    script.assert_same_as_the_trial()


def test_a_summary_in_context_reads_the_cache():
    arm = as_arm(CompactionThreshold(tokens=4_000), InContextCompaction(), summary_tokens=100)
    played = play_object(work(14), arm)
    first = summaries(played)[0]
    assert first.cached_tokens > 3_500
    assert played.steps[-1].prompt_tokens < 4_000


async def drain(ctx, events):
    async for _ in events:
        pass


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "openai:gpt-5"},
        {"model": chat_model(never_called)},
        {"event_stream_handler": drain},
    ],
)
def test_a_strategys_own_model_is_replaced(settings):
    strategy = SummarizingCompaction(keep_messages=2, **settings)
    arm = as_arm(CompactionThreshold(tokens=1_500), strategy, summary_tokens=40)
    assert [call.output_tokens for call in summaries(play_object(work(6), arm))] == [40]


def test_an_agent_that_a_processor_uses_is_charged_and_any_other_is_barred():
    summariser = Agent(chat_model(never_called))
    hidden = {"agent": summariser}

    async def plainly(messages):
        await summariser.run("Sum up.")
        return messages

    async def indirectly(messages):
        await hidden["agent"].run("Sum up.")
        return messages

    assert len(summaries(play_object(work(1), as_arm(plainly)))) == 2
    assert "neither charged nor simulated" in play_object(work(1), as_arm(indirectly)).end.message


@pytest.mark.parametrize("how", ["name", "object", "agent"])
def test_a_summary_has_the_prices_of_the_model_that_it_names(how):
    provider = OpenAIProvider(openai_client=in_process.async_client(never_called))
    haiku = OpenAIChatModel("claude-haiku-4-5", provider=provider)
    summariser = Agent(haiku)

    async def asking(messages):
        await summariser.run("Sum up.")
        return messages

    model = "anthropic:claude-haiku-4-5" if how == "name" else haiku
    strategy = SummarizingCompaction(model=model, keep_messages=2)
    compaction = [CompactionThreshold(tokens=1_500), strategy]
    arm = as_arm(asking if how == "agent" else compaction, summary_tokens=40)
    call = summaries(play_object(work(6), arm, provider="anthropic"))[0]
    assert call.cost == pytest.approx((call.prompt_tokens * 1 + 40 * 5) / 1e6)
