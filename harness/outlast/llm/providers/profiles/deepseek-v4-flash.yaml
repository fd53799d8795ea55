description: The retired DeepSeek V4 Flash at its historical prices. For replaying old logs only.
model: deepseek-v4-flash
context_limit: 1M
prices: {input: 0.14, cached: 0.0028, output: 0.28}
price_source: DeepSeek's list price until 2026-08-16 (historical)
price_provider: deepseek
cache:
  rule: block  # the log only appends, so it cannot tell `block` from `unit`
  block: 128
  first: system
  output: true
  source: Measured on 63 pairs of calls in a public mini-swe-agent log of 2026
  assumed: [rule, minimum, ttl]
