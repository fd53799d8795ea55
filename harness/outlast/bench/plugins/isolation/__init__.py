"""Keeps a user's Python code from affecting anything but its own conversation.

- `imports` gives each conversation its own copy of the modules of the user's `project`, and
  `copying` does the same for an object.
- `model_guard` stops calls to a real model through the arm's own client.
- `redirect_stdout` keeps what an arm prints out of the results.
"""
