description: Gemini 3.8 Flash through Google's OpenAI-compatible layer, with implicit caching.
base_url: https://generativelanguage.googleapis.com/v1beta/openai
api_key_env: GEMINI_API_KEY
model: gemini-3.8-flash
context_limit: 1,048,576
price_provider: google
cache:
  rule: block
  block: 1
  minimum: 4096
  ttl: 3m  # reported as 3 to 5 minutes
  first: system
  source: Google's context caching guide and users' reports, read 2026-12-25
  assumed: [rule, block, ttl, first]
quirks:
  markers: none
  silent_on_miss: true
  # Gemini 3 wants a signature on each tool call, and takes this one for calls that it did not make.
  tool_call_fields:
    extra_content: {google: {thought_signature: skip_thought_signature_validator}}
