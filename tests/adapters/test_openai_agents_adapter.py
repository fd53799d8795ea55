import asyncio

import openai
import pytest

pytest.importorskip("agents")

from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
from agents.extensions import ToolOutputTrimmer
from agents.tool_context import ToolContext

from outlast.adapters.openai_agents import as_arm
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
from support.listening import counting_requests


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


def own_model(address):
    return OpenAIChatCompletionsModel("gpt-5", openai.AsyncOpenAI(base_url=address, api_key="none"))


@pytest.mark.parametrize("how", ["model", "name", "client"])
def test_a_model_that_cannot_be_replaced_ends_the_trial_uncalled(monkeypatch, how):
    async def asking(data):
        if how == "client":
            client = openai.AsyncOpenAI()
            await client.responses.create(model="gpt-5", input="Sum up.")
        else:
            model = own_model(address) if how == "model" else "gpt-5"
            await Runner.run(Agent("summariser", model=model), "Sum up.")
        return data.model_data

    with counting_requests() as (address, received):
        monkeypatch.setenv("OPENAI_BASE_URL", address)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        end = play_object(work(1), as_arm(asking)).end
    assert (received, end.status) == ([], "error")
    assert "Use data.agent.model" in end.message


def test_a_model_that_the_filter_holds_is_charged_by_the_trial():
    class Summarising:
        def __init__(self, model):
            self.agent = Agent("summariser", model=model)

        async def __call__(self, data):
            await Runner.run(self.agent, "Sum up.")
            return data.model_data

    with counting_requests() as (address, received):
        played = play_object(work(1), as_arm(Summarising(own_model(address))), provider="openai")
    assert (received, [call.model for call in summaries(played)]) == ([], ["gpt-5"] * 2)
