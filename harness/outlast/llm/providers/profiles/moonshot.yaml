description: Moonshot's Kimi K3.1 Pro.
base_url: https://api.moonshot.ai/v1
api_key_env: MOONSHOT_API_KEY
model: kimi-k3.1-pro
context_limit: 1,048,576
price_provider: moonshotai
cache:
  rule: block
  block: 256  # as seen on its coding endpoint
  ttl: 5m
  source: Users' captures of Kimi K3, read 2026-12-25
  assumed: [rule, block, minimum, first]
quirks:
  markers: none
  output_limit: max_completion_tokens
  silent_on_miss: true
  assistant_fields: {reasoning_content: ""}
