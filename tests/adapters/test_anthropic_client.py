import pytest

from support.adapting import play_object, work
from support.listening import counting_requests

anthropic = pytest.importorskip("anthropic")


@pytest.mark.parametrize("kind", ["Anthropic", "AsyncAnthropic"])
def test_an_arms_own_anthropic_client_sends_nothing(kind):
    def arm(messages):
        client = getattr(anthropic, kind)(base_url=address, api_key="none")
        return client.messages.create(model="claude", max_tokens=9, messages=messages[1:])

    with counting_requests() as (address, received):
        end = play_object(work(1), arm).end
    assert (received, end.status, "llm.client" in end.message) == ([], "error", True)
