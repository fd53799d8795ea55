import pytest

pytest.importorskip("langchain")
pytest.importorskip("langchain_openai")

from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
    before_model,
)
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import FakeListChatModel
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from outlast.adapters.langchain import as_arm, model
from outlast.bench.plugins.messages import in_process
from support.adapting import (
    IDENTITY_CASES,
    SYSTEM,
    Understudy,
    assert_same_as_prefix,
    play_object,
    results,
    summaries,
    work,
)


def chat_model(answer, **settings):
    client = in_process.client(answer)
    clients = {"client": client.chat.completions, "root_client": client}
    return ChatOpenAI(
        model="any", api_key="none", base_url=str(client.base_url), **clients, **settings
    )


def never_called(request):
    raise AssertionError("the user's own model was called")


class Copying(AgentMiddleware):
    """Changes nothing, but hands back new objects, in the state and in the request."""

    def before_model(self, state, runtime):
        return {"messages": [message.model_copy(deep=True) for message in state["messages"]]}

    async def awrap_model_call(self, request, handler):
        return await handler(request.override(messages=[*request.messages]))


class Everywhere(AgentMiddleware):
    """Leaves a mark from each hook."""

    def before_agent(self, state, runtime):
        return self._marked(state, "<")

    def before_model(self, state, runtime):
        return self._marked(state, "(")

    def after_model(self, state, runtime):
        return self._marked(state, ")")

    def after_agent(self, state, runtime):
        return self._marked(state, ">")

    def wrap_model_call(self, request, handler):
        system = request.system_message.model_copy()
        system.content += f" {len(request.messages)}"
        return handler(request.override(system_message=system))

    def wrap_tool_call(self, request, handler):
        result = handler(request)
        return result.model_copy(update={"content": f"{result.name}: {result.content[:20]}"})

    def _marked(self, state, mark):
        last = state["messages"][-1]
        return {"messages": [last.model_copy(update={"content": last.content + mark})]}


@pytest.mark.parametrize(("scenario", "turns"), IDENTITY_CASES)
def test_conversion_changes_nothing(scenario, turns):
    assert_same_as_prefix(scenario, as_arm(Copying()), turns=turns)


def summariser(**settings):
    return lambda model: [SummarizationMiddleware(model, **settings)]


@pytest.mark.parametrize(
    ("middleware", "summarises"),
    [
        (summariser(trigger=("tokens", 2_500), keep=("messages", 6)), True),
        (summariser(trigger=("messages", 13), keep=("tokens", 500)), True),
        (summariser(trigger=("fraction", 0.5), keep=("fraction", 0.1)), True),
        (lambda _: [ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=2_000)])], False),
        (
            lambda model: [Everywhere(), SummarizationMiddleware(model, trigger=("messages", 30))],
            True,
        ),
    ],
)
def test_it_sends_what_a_real_agent_sends(known_summaries, middleware, summarises):
    scenario, profile = work(16), {"max_input_tokens": 6_000}
    arm = as_arm(middleware(chat_model(never_called, profile=profile)))
    played = play_object(scenario, arm, context_limit=6_000)
    script = Understudy(played, play_object(scenario, "prefix"))

    @tool
    def run_command(command: str, runtime: ToolRuntime) -> str:
        """Run a command."""
        return script.results[runtime.tool_call_id]

    real = chat_model(script, profile=profile)
    agent = create_agent(
        real,
        [run_command],
        system_prompt=SYSTEM,
        middleware=middleware(real),
        checkpointer=InMemorySaver(),
    )
    for text in script.users:
        agent.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "1"}})

    script.assert_same_as_the_trial()
    assert (len(summaries(played)) > 1) == summarises
    assert all(call.cost > 0 for call in summaries(played))


def test_edits_to_a_request_are_not_kept_and_the_state_outlives_a_restart():
    scenario = work(8)
    scenario["turns"].append({**work(1)["turns"][0], "restart": True})
    clear = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=2_000, keep=1)])
    last = play_object(scenario, as_arm(clear)).prompts[-1]
    assert results(last)[:-1] == ["[cleared]"] * 8
    once = play_object(scenario, as_arm(SummarizationMiddleware(model, trigger=("messages", 31))))
    assert [call.turn for call in summaries(once)] == [8]


def test_the_summary_has_the_size_that_is_asked_for():
    for own, asked, size in [(None, 1_000, 1_000), (64_000, 300, 300), (50, 300, 50)]:
        theirs = chat_model(never_called, max_tokens=own)
        middleware = SummarizationMiddleware(theirs, trigger=("messages", 7), keep=("messages", 2))
        played = play_object(work(2), as_arm(middleware, summary_tokens=asked))
        assert [call.output_tokens for call in summaries(played)] == [size]


def test_a_model_that_cannot_be_replaced_is_never_called():
    def asking(chat):
        return before_model(lambda state, runtime: chat.invoke("Hi") and None, name="asking")

    theirs = FakeListChatModel(responses=["Free.", "Free."])
    refused = play_object(work(1), as_arm(asking(theirs)))
    assert (refused.end.status, theirs.i) == ("error", 0)
    assert "call outlast.adapters.langchain.model in its place" in refused.end.message
    assert len(summaries(play_object(work(1), as_arm(asking(model))))) == 2


def test_tools_of_its_own_are_said_not_to_be_measured():
    (warning,) = play_object(work(1), as_arm(TodoListMiddleware())).end.warnings
    assert "the script's tools are sent" in warning


def test_a_summary_has_the_prices_of_the_model_that_it_names():
    theirs = chat_model(never_called).model_copy(update={"model_name": "claude-haiku-4-5"})
    middleware = SummarizationMiddleware(theirs, trigger=("messages", 7), keep=("messages", 2))
    [call] = summaries(play_object(work(2), as_arm(middleware), provider="anthropic"))
    assert call.cost == pytest.approx((call.prompt_tokens * 1 + 1_000 * 5) / 1e6)
