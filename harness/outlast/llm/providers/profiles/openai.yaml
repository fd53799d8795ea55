description: OpenAI, GPT-5.6 and later. Breakpoints, with writes at a premium.
base_url: https://api.openai.com/v1
api_key_env: OPENAI_API_KEY
model: gpt-6-luna
context_limit: 922,000  # the cap on input, within a window of 1,050,000
price_provider: openai
cache:
  rule: breakpoint
  minimum: 1024
  ttl: 30m
  lookback: 20
  first: tools
  source: OpenAI's prompt caching guide, read 2026-12-25
quirks:
  output_limit: max_completion_tokens
  markers: prompt_cache_breakpoint
  session_field: prompt_cache_key
body:
  # Chat Completions refuses tools with reasoning. `openai-responses` takes both.
  reasoning_effort: none
