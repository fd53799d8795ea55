"""Sets the sizes beyond which input is refused.

Each is far above real use. docs/scenarios.md lists them for users.
"""

MEGABYTE = 1_000_000

DOCUMENT_BYTES = 64 * MEGABYTE
"""The size of a scenario, a profile, or a file that a scenario includes."""
LOG_BYTES = 1_000 * MEGABYTE
"""The size of a trace or an agent's log, after decompression."""
REQUEST_BYTES = 64 * MEGABYTE
"""The size of one request body, or of one line of a trace or log."""
BLANK_BYTES = 1 * MEGABYTE
"""The size of a stretch of blank lines."""
NESTING = 100
"""The depth of a YAML document."""
ALIAS_NODES = 200_000
"""The number of values that YAML aliases may add to a document."""
TURNS = 100_000
STEPS = 1_000_000
TEXT_TOKENS = 2_000_000
"""The length of one generated text."""
STEP_TOKENS = 10_000_000
"""The length of all the generated text that one call adds to a prompt."""
TRIALS = 100_000
