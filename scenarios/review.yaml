# The workload of ToolRecall's endurance benchmark (github.com/whiskybeer/toolrecall), at its
# published sizes: four files of 7,550 tokens in all, an instruction of 45 and a reply of 512.
description: The same four files are pasted in for review, turn after turn.
params:
  pause: 0s
  reply_tokens: 512
context_limit: 128k
tool_style: inline
arms: [prefix, drop-clean-reads, dedupe-reads]
files:
  cache.py: {tokens: 2400}
  client.py: {tokens: 1900}
  config.py: {tokens: 1250}
  daemon.py: {tokens: 2000}
turns:
  - repeat: 200
    user: {tokens: 45}
    idle: "{{pause}}"
    steps:
      - read: [cache.py, client.py, config.py, daemon.py]
    reply: {tokens: "{{reply_tokens}}"}
