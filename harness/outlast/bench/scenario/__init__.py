"""Loads scenarios, and unfolds them into the script of steps that every arm plays.

Loading:

- `schema` and `ranges` define the YAML format, and `entries` goes through its turns and steps.
- `load` reads a scenario, helped by `params`, `checks` and `included_files`.
- `opening` resizes its system prompt and tools, for `--set opening_tokens`.
- `spool` keeps the scenarios that were made from logs on disk until they are played.

Unfolding:

- `script` turns a loaded scenario into rounds of the steps that `steps` defines.
- `script_builder` makes one conversation's steps, and `script_state` is what all builders share.
  A builder takes text from `texts`, definitions from `tools`, tool results from `workspace`, and
  what each call needs from `history`.
- `shared_prompt` works out what other users keep cached at a step.
"""
