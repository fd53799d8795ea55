description: DeepSeek V3.2 at its historical prices. For replaying old logs only.
model: deepseek-chat
context_limit: 128k
prices: {input: 0.28, cached: 0.028, output: 0.42}
price_source: DeepSeek's list price in April 2026 (historical)
price_provider: deepseek
cache:
  rule: block
  block: 64
  first: system
  output: true
  source: Measured on 15,365 pairs of calls in public mini-swe-agent logs of 2026
  assumed: [minimum, ttl]
