kind: agent
description: Runs the real OpenCode, which must be on your PATH.
install: npm install -g opencode-ai
version: [opencode, --version]
driver: acp
command: [opencode, acp]
model: claude-sonnet-5-5
quiet: true
timeout: 2m

settings:
  auto: true
  reserved: 32000
  prune: false
  preserve_recent_tokens: null
  max_bytes: 51200
  max_lines: 2000
env:
  OPENCODE_PURE: "1"
  OPENCODE_DISABLE_AUTOUPDATE: "1"
  OPENCODE_DISABLE_MODELS_FETCH: "1"
  OPENCODE_DISABLE_SHARE: "1"
  OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
  OPENCODE_DISABLE_DEFAULT_PLUGINS: "1"
files:
  .config/opencode/opencode.json:
    model: "anthropic/{{model}}"
    small_model: "anthropic/{{model}}"
    provider:
      anthropic:
        options: {baseURL: "{{upstream}}/v1"}
        models:
          "{{model}}":
            limit: {context: "{{window}}", input: "{{window}}", output: 64000}
    autoupdate: false
    share: disabled
    lsp: false
    formatter: false
    permission:
      bash: {"*": deny, "step *": allow}
      external_directory: deny
    compaction:
      auto: "{{auto}}"
      reserved: "{{reserved}}"
      prune: "{{prune}}"
      preserve_recent_tokens: "{{preserve_recent_tokens}}"
    tool_output: {max_bytes: "{{max_bytes}}", max_lines: "{{max_lines}}"}

tools:
  read: {name: read, arguments: {filePath: "{{workspace}}/{{path}}"}}
  edit:
    name: edit
    arguments: {filePath: "{{workspace}}/{{path}}", oldString: "{{old}}", newString: "{{new}}"}
  run: {name: bash, arguments: {command: "{{command}}", description: Runs a step}}
  sub_agent:
    name: task
    arguments: {description: Do a task, prompt: "{{task}}", subagent_type: general}
summary_tokens: 1100
