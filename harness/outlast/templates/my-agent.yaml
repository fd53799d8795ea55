# An agent runs its own loop, while Outlast plays its user, model and tools. See docs/agents.md.
kind: agent
# No shell reads the command. It starts in this file's folder.
command: [python3, my_agent.py]
