description: OpenAI, GPT-5.6 and later, on Responses, where a model may reason and use tools.
base_url: https://api.openai.com/v1
api: responses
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
  markers: prompt_cache_breakpoint
  session_field: prompt_cache_key
