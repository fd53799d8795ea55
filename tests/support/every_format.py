"""The writer of a made-up log in each format, by the format's name."""

from support import logs, request_logs

WRITERS = {
    "claude-code": logs.claude_code,
    "codex": logs.codex,
    "pi": logs.pi,
    "opencode": logs.opencode,
    "atif": logs.atif,
    "openai-messages": request_logs.openai_messages,
    "mini-swe-agent": request_logs.mini_swe_agent,
    "trace": request_logs.trace,
    "gemini-cli": logs.gemini_cli,
    "qwen-code": logs.qwen_code,
    "otel": request_logs.otel,
    "openinference": request_logs.openinference,
    "langfuse": request_logs.langfuse,
    "cline": logs.cline,
}
