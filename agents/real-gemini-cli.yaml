kind: agent
description: Runs the real Gemini CLI, which must be on your PATH.
install: npm install -g @google/gemini-cli
version: [gemini, --version]
driver: command
command: [gemini, --approval-mode, auto_edit]
resume: [gemini, --approval-mode, auto_edit, --resume, latest]
model: gemini-3.8-flash
quiet: true
timeout: 2m

settings:
  compressionThreshold: 0.5
  truncateToolOutputThreshold: 40000
  protectionThresholdTokens: 50000
  minPrunableThresholdTokens: 30000
env:
  GEMINI_MODEL: "{{model}}"
  GEMINI_CLI_NO_RELAUNCH: "true"
  NODE_COMPILE_CACHE: "{{home}}/.cache/node"
files:
  .gemini/settings.json:
    general: {enableAutoUpdate: false, enableAutoUpdateNotification: false}
    # Each process lists its two built-in skills in either order, which would break the cache at
    # turns where one long session does not.
    skills: {disabled: [antigravity-support]}
    privacy: {usageStatisticsEnabled: false}
    security:
      auth: {selectedType: gemini-api-key}
      folderTrust: {enabled: false}
    model: {compressionThreshold: "{{compressionThreshold}}"}
    tools:
      allowed: ["run_shell_command(step)"]
      truncateToolOutputThreshold: "{{truncateToolOutputThreshold}}"
    contextManagement:
      tools:
        outputMasking:
          protectionThresholdTokens: "{{protectionThresholdTokens}}"
          minPrunableThresholdTokens: "{{minPrunableThresholdTokens}}"

tools:
  read: {name: read_file, arguments: {file_path: "{{path}}"}}
  edit:
    name: replace
    arguments:
      file_path: "{{path}}"
      instruction: Make the change.
      old_string: "{{old}}"
      new_string: "{{new}}"
  run: {name: run_shell_command, arguments: {command: "{{command}}"}}
summary_tokens: 2000
summary_format: "<state_snapshot>\n{{summary}}\n</state_snapshot>"
