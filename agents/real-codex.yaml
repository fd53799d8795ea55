kind: agent
description: Runs the real Codex, which must be on your PATH.
install: npm install -g @openai/codex
version: [codex, --version]
driver: command
command: [codex, exec, --skip-git-repo-check, "-"]
resume: [codex, exec, --skip-git-repo-check, resume, --last, "-"]
model: gpt-6-luna
quiet: true
timeout: 2m

settings:
  model_auto_compact_token_limit: null
  model_context_window: null
  tool_output_token_limit: 10000
window_setting: model_context_window
files:
  .codex/config.toml:
    model: "{{model}}"
    model_provider: outlast
    model_providers:
      outlast:
        name: Outlast
        base_url: "{{upstream}}/v1"
        env_key: OUTLAST_API_KEY
        wire_api: responses
    # Codex's sandbox cannot start inside a container. It is only ever told to run our own commands.
    sandbox_mode: danger-full-access
    approval_policy: never
    allow_login_shell: false
    check_for_update_on_startup: false
    analytics: {enabled: false}
    model_context_window: "{{window}}"
    model_auto_compact_token_limit: "{{model_auto_compact_token_limit}}"
    tool_output_token_limit: "{{tool_output_token_limit}}"

tools:
  read:
    name: exec
    input: 'text((await tools.exec_command({cmd: "cat {{path}}"})).output)'
  edit:
    name: exec
    input: "text(await tools.apply_patch({{patch_json}}))"
  run:
    name: exec
    input: 'text((await tools.exec_command({cmd: "{{command}}"})).output)'
summary_tokens: 1900
