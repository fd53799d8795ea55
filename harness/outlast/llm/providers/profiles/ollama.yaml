description: A local Ollama server, which truncates without an error. Give it --model.
base_url: http://127.0.0.1:11434/v1
price_provider: none
cache:
  rule: block
  block: 1
  last_prompt_only: true
  output: true
  source: Not documented as of 2026-12-25; taken from llama.cpp, on which it runs
  assumed: [rule, block, last_prompt_only, first, output]
quirks:
  cached_count_hint: Upgrade Ollama to 0.33.3 or later.
