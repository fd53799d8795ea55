"""Loads scenarios, and unfolds them into the script of steps that every arm plays.

- `schema` and `ranges` define the YAML format. `load` reads it, helped by `params`, `checks` and
  `allowed_files`.
- `script` unfolds a loaded scenario into rounds of the steps that `steps` defines.
- `script_builder` makes one conversation's steps. It takes text from `texts`, tool results from
  `workspace`, and what each call needs from `history`.
- `opening` resizes a scenario's system prompt and tools, for `--set opening_tokens`.
- `shared_prompt` works out what other users keep cached at a step.
- `spool` keeps the scenarios that were made from logs on disk until they are played.
"""
