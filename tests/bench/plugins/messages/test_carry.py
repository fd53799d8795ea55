"""A function over messages that keeps its own output, and that calls the model."""

import asyncio
import json
from pathlib import Path

import openai
import pytest

import outlast
from outlast.bench.ledger.folder import read_run, read_trace
from support.playing import tokens


def chat(turns=6, **more):
    turn = {"repeat": turns, "user": "Say {{turn}}.", "reply": "Said {{turn}}."}
    return {"system": "Be brief.", "turns": [turn], **more}


def played(scenario, arm, out="out", **more):
    outlast.run(scenario, arm=arm, out=out, **more)
    return read_run(Path(out)).trials[0], [c.request.body() for c in read_trace(Path(out))]


def texts(request):
    return [message["content"] for message in request["messages"][1:]]


def halve(messages):
    return [messages[0], messages[-1]] if len(messages) > 6 else messages


def ask(text="Sum up."):
    return [{"role": "user", "content": text}]


def test_a_carried_function_gets_its_own_output_and_what_is_new():
    trial, requests = played(chat(7), outlast.messages_arm(halve, carry=True))
    assert [len(request["messages"]) for request in requests] == [2, 4, 6, 2, 4, 6, 2]
    assert texts(requests[4]) == ["Say 4.", "Said 4.", "Say 5."]
    assert [call.step for call in trial.calls if call.break_section] == [4, 7]
    assert halve(ask()) == outlast.messages_arm(carry=True)(halve)(ask())


def test_methods_and_settings_keep_the_mark():
    class Manager:
        @outlast.messages_arm(carry=True)
        def __call__(self, messages, most: int = 6):
            return [messages[0], messages[-1]] if len(messages) > most else messages

    manager = Manager()
    for at, arm in enumerate([Manager, manager, manager.__call__]):
        assert len(played(chat(5), arm, f"out{at}")[1][-1]["messages"]) == 4


def test_its_state_outlives_a_restart():
    scenario = chat(4)
    scenario["turns"].append({"restart": True, "user": "Again.", "reply": "Yes."})
    _, requests = played(scenario, outlast.messages_arm(halve, carry=True))
    assert texts(requests[-1]) == ["Say 4.", "Said 4.", "Again."]


def test_an_edited_system_prompt_outlives_a_clock_and_a_compaction():
    @outlast.messages_arm(carry=True)
    def remember(messages):
        messages[0]["content"] += "!"
        return messages

    scenario = chat(2, system="It is {{now}}.")
    scenario["turns"].append({"compact": True, "user": "Again.", "reply": "Yes."})
    trial, requests = played(scenario, remember)
    scripted = played(scenario, "prefix", "plain")[1][-1]["messages"]
    system, *rest = requests[-1]["messages"]
    assert system["content"][13:] == scripted[0]["content"][13:] + "!!!"  # after the salt
    assert (rest, [call.lost for call in trial.calls if call.lost]) == (scripted[1:], [])


def test_a_scripted_compaction_keeps_the_recent_messages_that_it_altered():
    @outlast.messages_arm(carry=True)
    def shorten(messages):
        return [{**m, "content": "Short."} if m["role"] == "tool" else m for m in messages]

    turn = {"repeat": 3, "user": "Go.", "steps": [{"run": "ls", "output": "Long."}], "reply": "Ok."}
    scenario = {"turns": [turn, {"compact": {"keep_steps": 2}, "user": "On.", "reply": "Ok."}]}
    mine, theirs = (played(scenario, a, f"{n}")[1][-1] for n, a in enumerate([shorten, "prefix"]))
    assert "Short." in texts(mine)
    assert texts(mine) == ["Short." if text == "Long." else text for text in texts(theirs)]


def summarising(messages, llm):
    if len(messages) <= 6:
        return messages
    return [messages[0], *ask(llm.complete(messages, 20)), *messages[-5:]]


def window(messages):
    return [messages[0], *ask("[Earlier messages were left out.]"), *messages[1:][-5:]]


@pytest.mark.parametrize(
    ("arm", "warned"),
    [
        (halve, True),
        (summarising, True),
        (outlast.messages_arm(halve, carry=False), False),
        (outlast.messages_arm(summarising, carry=True), False),
        (window, False),
        (lambda messages: messages, False),
    ],
)
def test_a_function_that_wanted_its_output_kept_is_warned(logged, arm, warned):
    outlast.run(chat(10), arm=arm)
    assert ("add @outlast.messages_arm(carry=True)" in logged()) == warned


def test_an_arm_that_cannot_read_filler_is_warned(logged):
    def arm(messages, llm):
        reply = llm.complete(ask("Answer in JSON."), 5)
        return json.loads(reply) if reply.startswith("[") else messages

    outlast.run(chat(3), arm=arm)
    assert "A simulated reply is filler" in logged()


def by_method(llm):
    return llm.complete(ask(), 30)


def by_client(llm):
    assert isinstance(llm.client, openai.OpenAI)
    reply = llm.client.chat.completions.create(model="any", messages=ask(), max_tokens=30)
    assert reply.usage.completion_tokens == tokens(reply.choices[0].message.content)
    return reply.choices[0].message.content


def by_stream(llm):
    create = llm.client.chat.completions.create
    chunks = create(model="any", messages=ask(), max_completion_tokens=30, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def by_responses(llm):
    return llm.client.responses.create(
        model="any", input="Sum up.", max_output_tokens=30
    ).output_text


async def by_async_client(llm):
    reply = await llm.async_client.chat.completions.create(model="m", messages=ask(), max_tokens=30)
    return reply.choices[0].message.content


def noting(call):
    async def arm(messages, llm):
        text = call(llm)
        return [*messages, *ask(text if isinstance(text, str) else await text)]

    return arm


@pytest.mark.parametrize("call", [by_method, by_client, by_stream, by_responses, by_async_client])
def test_each_call_is_charged_as_an_arms_own_summary_is(call):
    def reference(context, env):
        env.complete(outlast.Context((outlast.Note("Sum up."),)), 30)
        return context

    trial, requests = played(chat(2), noting(call))
    expected = played(chat(2), reference, "reference")[0].calls[0]
    assert [line.purpose for line in trial.calls] == ["summary", "step"] * 2
    assert (trial.calls[0].cost, trial.calls[0].output_tokens) == (expected.cost, 30)
    assert (texts(requests[0]), tokens(texts(requests[1])[-1])) == (["Sum up."], 30)


def test_the_budget_stops_a_call_whatever_the_arm_catches():
    async def stubborn(messages, llm):
        try:
            async with asyncio.TaskGroup() as tasks:
                create = llm.async_client.chat.completions.create
                tasks.create_task(create(model="m", messages=ask(), max_tokens=500))
        except Exception:
            pass
        return messages

    trial, _ = played(chat(), stubborn, max_total_tokens=400)
    assert (trial.end.status, trial.calls) == ("budget", [])


def test_a_client_kept_from_an_earlier_trial_charges_the_running_one():
    kept = []

    def arm(messages, llm):
        kept.append(llm.client)
        kept[0].chat.completions.create(model="m", messages=ask(), max_tokens=5)
        return messages

    outlast.run(chat(1), arm=arm, repeats=2, out="out")
    assert [len(trial.calls) for trial in read_run(Path("out")).trials] == [2, 2]
    with pytest.raises(openai.BadRequestError, match="only while its arm is being called"):
        kept[0].chat.completions.create(model="m", messages=ask())


def test_a_client_is_refused_as_by_a_provider():
    def arm(messages, llm):
        create = llm.client.chat.completions.create
        with pytest.raises(openai.BadRequestError, match="maximum context length is 500"):
            create(model="m", messages=ask(), max_tokens=1_000)
        with pytest.raises(openai.BadRequestError, match="orphan tool result"):
            create(model="m", messages=[{"role": "tool", "tool_call_id": "a", "content": ""}])
        with pytest.raises(openai.NotFoundError, match="/v1/embeddings"):
            llm.client.embeddings.create(model="m", input="Hi")
        return messages

    trial, _ = played(chat(1), arm, context_limit=500)
    assert (trial.end.status, trial.end.summariser_failed) == ("completed", True)


def test_a_live_call_gets_the_models_words_and_a_replay_gets_them_again(httpx2_mock):
    message = {"role": "assistant", "content": "All went well."}
    usage = {"prompt_tokens": 20, "completion_tokens": 4}
    route = httpx2_mock.post("http://127.0.0.1:9/v1/chat/completions")
    route.respond(json={"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})
    arm, live = noting(by_client), {"base_url": "http://127.0.0.1:9/v1", "model": "real"}
    _, requests = played(chat(1), arm, stream=False, **live)
    assert texts(requests[1]) == ["Say 1.", "All went well."]
    assert [json.loads(call.request.content)["model"] for call in route.calls] == ["real"] * 2
    assert played(chat(1), arm, "again", replay="out")[1] == requests
    assert route.call_count == 2
