description: xAI's Grok 4.7.
base_url: https://api.x.ai/v1
api_key_env: XAI_API_KEY
model: grok-4.7
context_limit: 500k
price_provider: x-ai
cache:
  rule: block
  block: 64
  source: xAI's prompt caching guide, which gives no sizes or lifetime, read 2026-12-25
  assumed: [block, minimum, ttl, first]
quirks:
  markers: none
  session_header: x-grok-conv-id
  reasoning_reserve: 8192  # its output limit does not bound reasoning
