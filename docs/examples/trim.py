from langchain_core.messages import convert_to_openai_messages, trim_messages
from langchain_core.messages.utils import count_tokens_approximately


def arm(messages, max_tokens=40_000):
    """LangChain's trim_messages, keeping the system prompt and the newest whole turns."""
    kept = trim_messages(
        messages,
        max_tokens=max_tokens,
        token_counter=count_tokens_approximately,
        strategy="last",
        start_on="human",
        include_system=True,
    )
    return convert_to_openai_messages(kept)
