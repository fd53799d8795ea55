description: A local vLLM server. Give it --model.
base_url: http://127.0.0.1:8000/v1
price_provider: none
cache:
  rule: block
  block: 16  # depends on the platform
  output: true
  isolation_field: cache_salt
  source: vLLM's design note on prefix caching, read 2026-12-25
  assumed: [block, capacity, first]
quirks:
  silent_on_miss: true
  cached_count_hint: Start vLLM with --enable-prompt-tokens-details.
