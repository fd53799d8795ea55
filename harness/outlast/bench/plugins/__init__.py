"""Finds, loads, isolates and chains arms.

- `arm_spec` turns the text after `--arm`, which `arm_text` takes apart, into an `ArmSpec`. That
  holds one `arm_part` for each arm of an A+B chain, with its `arm_source` and its `arm_settings`.
- `chain` creates the parts for one conversation, and applies them before each call. `awaiting`
  waits for an async arm, and `arm_errors` describes what an arm raises.
- `messages/` runs the arms that work on OpenAI messages, and `programs/` the filters and proxies.
- `isolation/` keeps a user's code from affecting anything but its own conversation.
- `built_in/` holds what several of the bundled arms share.
"""
