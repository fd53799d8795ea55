# ToolRecall 0.8.21: pip install toolrecall
kind: proxy
command: [toolrecall, serve, --port, "{{port}}"]
# It has no flag for its upstream. Keep this path: one under /v1 would go to a real provider.
path: /chat/completions
headers:
  X-Target-Host: "{{upstream_host}}"
  X-ToolRecall-No-Cache: "1"
settings:
  # The newest messages that it leaves whole. Its own default is 2, so that it replaces a repeat
  # one call after sending it, which breaks the cache.
  protect_last: 0
env:
  TOOLRECALL_FORWARD_DEDUP: "1" # Without this, it changes nothing.
  TOOLRECALL_DEDUP_PROTECT_LAST: "{{protect_last}}"
  TOOLRECALL_FORWARD_EXTRA_HOSTS: 127.0.0.1
  TOOLRECALL_NO_AUTOSTART: "1"
  TOOLRECALL_UPDATE_CHECK: "0"
  TOOLRECALL_TRANSPORT: "{{home}}/toolrecall.sock"
quiet: true
