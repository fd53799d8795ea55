# The Vercel AI SDK's pruneMessages. Copy this and its script into a project that has `ai`.
kind: filter
command: [node, prune_messages.mjs, "{{last}}"]
settings:
  last: 20 # Tool calls and their results stay in this many of the newest messages.
carry: false
