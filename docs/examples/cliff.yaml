# CliffCompaction 0.1.0: pip install cliffcompaction
kind: proxy
command:
  [cliff, serve, --port, "{{port}}", --openai-upstream, "{{upstream}}",
   --anthropic-upstream, "{{upstream}}", --threshold, "{{threshold}}", --keep-recent, "{{keep_recent}}"]
settings:
  threshold: 100k # Its own default, 200,000, is beyond a window of 128,000.
  keep_recent: 3
ready: /__cliff__/status
quiet: true
