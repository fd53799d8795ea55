kind: agent
description: Runs the real Claude Code, which must be on your PATH.
install: npm install -g @anthropic-ai/claude-code
version: [claude, --version]
command: [claude, -p, --input-format, stream-json, --output-format, stream-json, --verbose]
resume: [claude, -p, --input-format, stream-json, --output-format, stream-json, --verbose, --continue]
prompt: {type: user, message: {role: user, content: "{{user}}"}}
done: {type: result}
model: claude-sonnet-5-5
quiet: true
timeout: 2m

settings:
  autoCompactEnabled: true
  autoCompactWindow: null
  promptCacheTtl: null
  subagentPromptCacheTtl: 5m
  bashOutputMaxChars: 30000
window_setting: autoCompactWindow
env:
  ANTHROPIC_MODEL: "{{model}}"
  CLAUDE_CONFIG_DIR: "{{home}}/.claude"
  CLAUDE_CODE_AUTO_COMPACT_WINDOW: "{{window}}"
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
  DISABLE_AUTOUPDATER: "1"
files:
  .claude/settings.json:
    permissions:
      defaultMode: default
      allow: ["Edit(./**)", Agent, "Bash(step *)"]
    autoCompactEnabled: "{{autoCompactEnabled}}"
    promptCacheTtl: "{{promptCacheTtl}}"
    subagentPromptCacheTtl: "{{subagentPromptCacheTtl}}"
    bashOutputMaxChars: "{{bashOutputMaxChars}}"

tools:
  read: {name: Read, arguments: {file_path: "{{workspace}}/{{path}}"}}
  edit:
    name: Edit
    arguments: {file_path: "{{workspace}}/{{path}}", old_string: "{{old}}", new_string: "{{new}}"}
  run: {name: Bash, arguments: {command: "{{command}}"}}
  sub_agent:
    name: Agent
    arguments:
      description: Do a task
      prompt: "{{task}}"
      subagent_type: general-purpose
      run_in_background: false
summary_tokens: 3600
summary_format: "<summary>\n{{summary}}\n</summary>"
