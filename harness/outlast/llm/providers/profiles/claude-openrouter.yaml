description: Claude Sonnet 5.5 through OpenRouter, with cache_control markers.
base_url: https://openrouter.ai/api/v1
api_key_env: OPENROUTER_API_KEY
model: anthropic/claude-sonnet-5.5
context_limit: 1M
price_provider: openrouter
cache:
  rule: breakpoint
  minimum: 512  # it follows the model, up to 4,096
  ttl: 5m
  lookback: 20
  first: tools
  source: Anthropic's prompt caching guide, read 2026-12-25
quirks:
  cache_control: true
  session_field: session_id
body:
  provider: {order: [anthropic], allow_fallbacks: false}
  plugins: [{id: context-compression, enabled: false}]
