"""Plays a scenario through an agent, which keeps its own history and makes its own calls.

Outlast is both the user and the model, and the agent stands between them. Start with `player`.

- `conversation` plays one step: it starts the turn, and answers the call that `calls` waits for.
- `session` is one running agent, with its `server` and one of the `drivers`.
- `recognition` tells a step from the agent's other calls, which `side_replies` answers.
- `tools` and `workspace` turn the script's tool calls into ones that the agent can run.
- `sent_prompt` finds the script's items in a request, which `history` then audits.
- `texts` finds a text through an agent's line numbers and wrappers.
- `channel` prices each request, and writes it to the ledger.
- `events` has the warnings about what an agent could not play.
"""
