description: GPT-OSS 120B on Groq, where cached tokens cost half.
base_url: https://api.groq.com/openai/v1
api_key_env: GROQ_API_KEY
model: openai/gpt-oss-120b
context_limit: 131,072
price_provider: groq
cache:
  rule: block
  block: 128
  minimum: 1024  # documented as 128 to 1,024, by model
  ttl: 2h
  first: system
  source: Groq's prompt caching guide, read 2026-12-25
  assumed: [block, minimum, first]
quirks:
  markers: none
  output_limit: max_completion_tokens
  silent_on_miss: true
  reasoning_field: reasoning
