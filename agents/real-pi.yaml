kind: agent
description: Runs the real Pi, which must be on your PATH.
install: npm install -g @earendil-works/pi-coding-agent
version: [pi, --version]
command: [pi, --mode, rpc, --model, "anthropic/{{model}}"]
resume: [pi, --mode, rpc, --model, "anthropic/{{model}}", --continue]
prompt: {type: prompt, message: "{{user}}"}
done: {type: agent_settled}
model: claude-sonnet-5-5
quiet: true
timeout: 2m

settings:
  enabled: true
  reserveTokens: 16384
  keepRecentTokens: 20000
  cacheWarming: idle
  PI_CACHE_RETENTION: null
env:
  PI_OFFLINE: "1"
  PI_CACHE_RETENTION: "{{PI_CACHE_RETENTION}}"
files:
  .pi/agent/models.json:
    providers:
      anthropic:
        baseUrl: "{{upstream}}"
        modelOverrides:
          "{{model}}": {contextWindow: "{{window}}"}
  .pi/agent/settings.json:
    cacheWarming: "{{cacheWarming}}"
    compaction:
      enabled: "{{enabled}}"
      reserveTokens: "{{reserveTokens}}"
      keepRecentTokens: "{{keepRecentTokens}}"

tools:
  read: {name: read, arguments: {path: "{{path}}"}}
  edit:
    name: edit
    arguments: {path: "{{path}}", edits: [{oldText: "{{old}}", newText: "{{new}}"}]}
  run: {name: bash, arguments: {command: "{{command}}"}}
summary_tokens: 1000
