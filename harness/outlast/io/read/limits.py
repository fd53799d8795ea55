"""Sizes beyond which input is refused. Each is far above real use; docs/scenarios.md has them."""

MEGABYTE = 1_000_000

DOCUMENT_BYTES = 64 * MEGABYTE  # a scenario, a profile, or a file that a scenario includes
LOG_BYTES = 1_000 * MEGABYTE  # a trace or an agent's log, after decompression
REQUEST_BYTES = 64 * MEGABYTE  # one request body, or one line of a trace or log
BLANK_BYTES = 1 * MEGABYTE  # blank lines in a row
NESTING = 100
ALIAS_NODES = 200_000  # values that YAML aliases may add to a document
TURNS = 100_000
STEPS = 1_000_000
TEXT_TOKENS = 2_000_000  # one generated text
STEP_TOKENS = 10_000_000  # all the generated text that one call brings in
TRIALS = 100_000
