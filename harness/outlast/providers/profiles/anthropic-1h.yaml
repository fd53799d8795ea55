description: Claude with its one-hour cache, whose writes cost double. For simulation only.
model: claude-sonnet-5-5
context_limit: 1M
price_provider: anthropic
cache:
  rule: breakpoint
  minimum: 1024  # documented as 512 to 4,096, by model
  ttl: 1h
  lookback: 20
  first: tools
  source: Anthropic's prompt caching guide, read 2026-12-25
  assumed: [minimum]
quirks:
  cache_control: true
