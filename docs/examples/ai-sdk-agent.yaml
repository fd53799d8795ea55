kind: agent
command: [node, ai_sdk_agent.mjs, "{{keep}}"]
settings: {keep: 10}
