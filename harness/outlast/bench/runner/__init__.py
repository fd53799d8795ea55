"""Plans and plays trials, under the rules in docs/method.md.

A run passes through these packages:

- `planning/` turns the `settings` into trials, and `stored_runs/` does so for a resume or a replay.
- `execution/` opens the run folder, sets the caps, and hands the trials to threads or processes.

The modules here play one trial:

- `trial` starts a `conversation`, the main loop, which applies the arm at each step. What it does
  besides, such as pings and probes, is in `conversation_parts/`.
- A `channel` turns the resulting context into a request, described by a `call_spec`. `one_off`
  adapts an arm's own calls, and `prompt_recorder` and `message_kinds` note what a prompt holds.
- `caller` sends the request to one of the `endpoints/`, and records its `ledger_line`.
- `agents/` plays a whole agent in place of a conversation.
- `spot_check` asks `spot_model` about some steps, and shares `spot_controls` between the arms.
"""
