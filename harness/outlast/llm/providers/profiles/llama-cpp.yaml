description: A local llama.cpp server with one slot (-np 1 --cache-ram 0).
base_url: http://127.0.0.1:8080/v1
price_provider: none
cache:
  rule: block
  block: 1
  last_prompt_only: true
  output: true
  source: Measured on llama.cpp build 9222 with SmolLM2-135M, 2026-12-25
  assumed: [first]  # it depends on the chat template
quirks:
  cached_count_hint: Upgrade llama.cpp; current builds report it without a flag.
