description: DeepSeek V4.1 Flash. Only whole stored prefixes hit.
base_url: https://api.deepseek.com/v1
api_key_env: DEEPSEEK_API_KEY
model: deepseek-flash
context_limit: 1,048,576
price_provider: deepseek
cache:
  rule: unit
  block: 128  # as V4 Flash reported
  first: system
  output: true
  isolation_field: user_id
  source: DeepSeek's context caching guide, read 2026-12-25
  assumed: [block, minimum, ttl]
quirks:
  markers: none
  # With tools, thinking mode wants this field back on every earlier reply.
  assistant_fields: {reasoning_content: ""}
