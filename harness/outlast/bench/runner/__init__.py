"""Plans and plays trials, under the rules in docs/method.md.

- Planning: `plan` turns `settings` into trials, on the providers of `plan_providers` and with the
  `overrides` of --set. `replan` does so for a stored run, with `confirmation`, `changes` and
  `resume_command` to check it and to say how to go on.
- Running: `run` sets the `caps` and opens the run folder. `dispatch` plays the trials here or on
  `workers`. `in_memory` plays a single trial with no folder.
- One trial: `trial` starts a `conversation`, the main loop, which applies the arm at each step.
  A `channel` turns the resulting context into a request, and `caller` makes the call and records
  its `ledger_line`.
- Answers: `trial_endpoint` sends a call to a simulated or live model, and `replaying_endpoint`
  answers it from a recording, which `replay_source` reads.
- Only in some trials: `agents/` plays a whole agent in place of a conversation. `server_side` and
  `server_view` handle the provider's own edits. `spot_check` asks `spot_model` about some steps.
"""
