"""Runs arms that work on OpenAI messages. Start with `messages_arm`.

- `message_view` converts a context to messages, and back.
- `llm` lets such an arm call the trial's model, and `in_process` gives it an `openai` client.
- `recompaction` notices an arm that should have set `carry`.
"""
