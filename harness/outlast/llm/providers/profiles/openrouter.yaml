description: DeepSeek V4.1 Flash through OpenRouter, pinned to DeepSeek's own servers.
base_url: https://openrouter.ai/api/v1
api_key_env: OPENROUTER_API_KEY
model: deepseek/deepseek-v4.1-flash
context_limit: 1,048,576
price_provider: openrouter
cache:
  rule: unit
  block: 128
  first: system
  output: true
  source: The upstream's rule, from DeepSeek's context caching guide, read 2026-12-25
  assumed: [block, minimum, ttl]
quirks:
  session_field: session_id
body:
  # Another upstream would have another cache, tokenizer and price.
  provider: {order: [deepseek], allow_fallbacks: false}
  # Compression would cut a long prompt without a word.
  plugins: [{id: context-compression, enabled: false}]
