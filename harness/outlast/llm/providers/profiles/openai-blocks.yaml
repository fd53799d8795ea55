description: OpenAI up to GPT-5.5, with 128-token blocks and free writes. For simulation only.
model: gpt-5.3-codex
context_limit: 272,000
price_provider: openai
cache:
  rule: block
  block: 128
  minimum: 1024
  ttl: 30m  # typical of the default retention; 5 to 10 minutes with `in_memory`
  first: tools
  output: true
  source: Measured on 723 pairs of calls in public Codex logs of 2026
  assumed: [minimum, ttl]
quirks:
  markers: none
  output_limit: max_completion_tokens
