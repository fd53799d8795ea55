description: Z.ai's GLM-5.4. Its cache rule is not published.
base_url: https://api.z.ai/api/paas/v4
api_key_env: ZAI_API_KEY
model: glm-5.4
context_limit: 1M
price_provider: zai
cache:
  rule: block
  block: 64
  source: Not published as of 2026-12-25
  assumed: [rule, block, minimum, ttl, first]
quirks:
  markers: none
