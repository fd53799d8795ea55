description: Claude with its one-hour cache, whose writes cost double.
base_url: https://api.anthropic.com/v1
api: anthropic
api_key_env: ANTHROPIC_API_KEY
model: claude-sonnet-5-5
context_limit: 1M
price_provider: anthropic
cache:
  rule: breakpoint
  minimum: 512  # it follows the model, up to 4,096
  ttl: 1h
  lookback: 20
  first: tools
  source: Anthropic's prompt caching guide, read 2026-12-25
quirks:
  cache_control: true
