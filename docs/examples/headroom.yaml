# headroom 0.42.0: pip install 'headroom-ai[proxy]'
# It runs without its text model, which it would download. Its response cache and rate limit are off.
kind: proxy
command:
  [headroom, proxy, --port, "{{port}}", --openai-api-url, "{{upstream}}",
   --anthropic-api-url, "{{upstream}}", --mode, "{{mode}}", --disable-kompress, --no-cache,
   --no-rate-limit, --no-telemetry, --no-subscription-tracking]
settings:
  mode: cache # or token, which also rewrites earlier turns
env:
  HEADROOM_OFFLINE: "1"
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
  ORT_DISABLE_TELEMETRY: "1"
  # On a busy machine it would give up on a text, and the run could not be replayed.
  HEADROOM_COMPRESSION_DEADLINE_MS: "3600000"
ready: /readyz
timeout: 3m
quiet: true
