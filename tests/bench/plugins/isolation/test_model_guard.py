"""An arm may use the network, but not to call a model behind the trial's back."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import openai
import pytest

import outlast
from outlast.errors import InputError
from support.listening import counting_requests
from support.serving import serving

CHAT = {"system": "Be brief.", "turns": [{"repeat": 2, "user": "Say {{turn}}.", "reply": "Said."}]}
ASKING = {"model": "gpt-5", "messages": [{"role": "user", "content": "Sum up."}]}


def chat(address):
    with openai.OpenAI(base_url=address, api_key="none") as client:
        client.chat.completions.create(**ASKING)


def responses(address):
    openai.OpenAI(base_url=address, api_key="none").responses.create(model="gpt-5", input="Hi.")


def azure(address):
    client = openai.AzureOpenAI(azure_endpoint=address, api_key="none", api_version="1")
    client.chat.completions.create(**ASKING)


def awaited(address):
    client = openai.AsyncOpenAI(base_url=address, api_key="none")
    asyncio.run(client.chat.completions.create(**ASKING, stream=True))


def on_a_thread(address):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(chat, address)


def swallowed(address):
    with suppress(BaseException):
        chat(address)


@pytest.mark.parametrize("call", [chat, responses, azure, awaited, on_a_thread, swallowed])
def test_a_call_through_the_arms_own_client_ends_its_trial_unsent(call):
    with counting_requests() as (address, received):
        run = outlast.run(CHAT, arm=[lambda messages: call(address) or messages, "prefix"])
    own, prefix = run["trials"]
    assert (received, own["status"], prefix["status"]) == ([], "error", "completed")
    assert "llm.client" in own["message"]


def test_a_call_while_the_arm_loads_is_refused_too(write):
    with counting_requests() as (address, received):
        source = f"""
            import openai
            openai.OpenAI(base_url="{address}", api_key="none").chat.completions.create(**{ASKING})
            def arm(messages): return messages
        """
        with pytest.raises(InputError, match="as it loads, it calls a model"):
            outlast.run(CHAT, arm=str(write("eager.py", source)))
    assert received == []


def test_other_requests_go_through():
    def arm(messages):
        httpx2.get(f"{address}/tokenizer.json")
        httpx2.post(f"{address}/tokenize", json=ASKING)
        httpx2.post(f"{address}/messages", json={"text": "Trimmed."})
        return messages

    with counting_requests() as (address, received):
        assert outlast.run(CHAT, arm=arm)["trials"][0]["status"] == "completed"
    assert received == ["/tokenizer.json", "/tokenize", "/messages"] * 2


def test_the_calling_programs_own_calls_go_through():
    asked, done = threading.Event(), threading.Event()

    def arm(messages):
        asked.set()
        done.wait(10)
        return messages

    with counting_requests() as (address, received), ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: (asked.wait(10), chat(address), done.set()))
        assert outlast.run(CHAT, arm=arm)["trials"][0]["status"] == "completed"
        chat(address)
    assert received == ["/chat/completions"] * 2


def test_the_trials_model_is_reached_in_a_live_run():
    def plain(messages, llm):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(llm.client.chat.completions.create, **ASKING).result()
        return messages

    def items(context, env):
        env.complete(context, 5)
        return context

    with serving() as address:
        run = outlast.run(CHAT, arm=[plain, items], base_url=address, model="any", jobs=2)
    assert [(each["status"], each["calls"]) for each in run["trials"]] == [("completed", 4)] * 2
