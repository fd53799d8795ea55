"""Finds, loads, isolates and chains arms.

- `arm_spec` turns the text after `--arm` into an `ArmSpec`. That holds one `arm_part` for each arm
  of an A+B chain, with its code (`arm_source`) and its settings (`arm_settings`).
- `chain` instantiates the parts for one conversation and applies them before each call.
- `messages_arm` and `message_view` run arms that work on OpenAI messages. `llm` and `in_process`
  let those arms call the trial's model.
- `filter_arm` and `proxy_arm` run programs as such arms, on the common ground of `program_arm`.
- `imports`, `project` and `copying` keep conversations from sharing the state of a user's code.
  `model_guard`, `redirect_stdout` and `arm_errors` handle its requests, output and exceptions.
- `agent_parts` and `agent_compaction` hold the steps that the built-in models of real agents share.
"""
