import asyncio

import pytest

pytest.importorskip("agents")

from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
from agents.extensions import ToolOutputTrimmer
from agents.tool_context import ToolContext

from outlast.adapters.openai_agents import as_arm
from outlast.plugins import in_process
from support.adapting import (
    IDENTITY_CASES,
    SYSTEM,
    Understudy,
    assert_same_as_prefix,
    play_object,
    summaries,
    work,
)


@pytest.mark.parametrize(("scenario", "turns"), IDENTITY_CASES)
def test_conversion_changes_nothing(scenario, turns):
    assert_same_as_prefix(scenario, as_arm(lambda data: data.model_data), turns=turns)


async def counting(data):
    data.model_data.instructions += f" {len(data.model_data.input)} of {data.context}"
    return data.model_data


@pytest.mark.parametrize("input_filter", [ToolOutputTrimmer(), counting])
def test_it_sends_what_a_real_agent_sends(input_filter):
    scenario, config = work(6), RunConfig(call_model_input_filter=input_filter)
    played = play_object(scenario, as_arm(config, context="many"))
    script = Understudy(played, play_object(scenario, "prefix"))

    @function_tool
    def run_command(context: ToolContext, command: str) -> str:
        return script.results[context.tool_call_id]

    model = OpenAIChatCompletionsModel("any", in_process.async_client(script))
    agent = Agent("real", instructions=SYSTEM, model=model, tools=[run_command])
    history = []
    for text in script.users:
        asked = [*history, {"role": "user", "content": text}]
        result = asyncio.run(Runner.run(agent, asked, context="many", run_config=config))
        history = result.to_input_list()

    script.assert_same_as_the_trial()


def test_the_agents_model_is_the_trials():
    async def asking(data):
        await Runner.run(Agent("summariser", model=data.agent.model), "Sum up.")
        return data.model_data

    assert len(summaries(play_object(work(1), as_arm(asking)))) == 2
