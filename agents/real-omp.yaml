kind: agent
description: Runs the real omp (oh-my-pi), which must be on your PATH.
install: bun install -g @oh-my-pi/pi-coding-agent
version: [omp, --version]
command: [omp, --mode, rpc, --model, "outlast/{{model}}", --no-lsp, --no-extensions]
resume: [omp, --mode, rpc, --model, "outlast/{{model}}", --no-lsp, --no-extensions, --continue]
prompt: {type: prompt, message: "{{user}}"}
done: {type: agent_end, isTerminal: true}
model: claude-sonnet-5-5
quiet: true
timeout: 2m

settings:
  enabled: true
  reserveTokens: null
  keepRecentTokens: 20000
  supersedeReads: true
files:
  .omp/agent/models.yml:
    providers:
      outlast:
        baseUrl: "{{upstream}}"
        api: anthropic-messages
        auth: apiKey
        apiKey: OUTLAST_API_KEY
        models:
          # Given a model that sees images, omp compacts into pictures, which Outlast cannot count.
          - {id: "{{model}}", input: [text], contextWindow: "{{window}}", maxTokens: 32000}
  .omp/agent/config.yml:
    startup: {checkUpdate: false}
    marketplace: {autoUpdate: "off"}
    dev: {autoqa: false}
    # A read stops at 300 lines unless the model asks for more, and the script reads whole files.
    read: {defaultLimit: 2000}
    # It would look for these servers on this machine, past the proxy variables.
    disabledProviders: [ollama, lm-studio, llama.cpp, vllm, litellm, anthropic, openai, google]
    compaction:
      enabled: "{{enabled}}"
      reserveTokens: "{{reserveTokens}}"
      keepRecentTokens: "{{keepRecentTokens}}"
      supersedeReads: "{{supersedeReads}}"

tools:
  read: {name: read, arguments: {i: Reading, path: "{{path}}"}}
  edit:
    name: edit
    arguments: {i: Editing, input: "[{{path}}#{{tag}}]\nPUT {{line}}.={{line}}:\n{{added}}"}
    captures: {tag: '\[{{path}}#(\w+)\]'}
  run: {name: bash, arguments: {i: Running, command: "{{command}}"}}
summary_tokens: 1000
