from outlast.llm.prompt.usage import Usage
from outlast.logs.sessions.detect import read_logs
from outlast.logs.sessions.file_access import detect_file_access
from support.logs import chained, save
from support.stories import read, story

RESULT = {"functionResponse": {"id": "t", "response": {"output": "x = 1"}}}


def test_gemini_cli_counts_a_rewritten_message_once_and_bills_what_was_rewound():
    tokens = {"input": 900, "cached": 100, "output": 20, "thoughts": 30, "total": 950}
    reply = {"id": "g1", "type": "gemini", "content": "Reading.", "model": "m", "tokens": tokens}
    made = {"name": "read_file", "args": {"file_path": "a.py"}, "status": "success"}
    lines = [
        {"sessionId": "s", "projectHash": "h"},
        {"id": "u1", "type": "user", "content": [{"text": "go"}]},
        reply,
        {"$set": {"lastUpdated": "now"}},
        reply | {"toolCalls": [made | {"result": [RESULT]}]},
        {"id": "u2", "type": "user", "content": [RESULT]},
        {"id": "u3", "type": "user", "content": "oops"},
        reply | {"id": "g2"},
        {"$rewindTo": "u3"},
    ]
    log = read(lines)
    detect_file_access(log)
    assert [(call.purpose, call.usage) for call in log.billed] == [
        (purpose, Usage(900, 100, None, 50, 30)) for purpose in ("step", "abandoned")
    ]
    assert [(call.access.read, call.output) for call in log.calls] == [("a.py", "x = 1")]
    assert (log.format, len(log.main.events), log.unknown) == ("gemini-cli", 2, {})


def test_qwen_code_is_not_claude_code_and_its_telemetry_adds_only_what_is_nowhere_else():
    def telemetry(prompt, prompt_id):
        event = {"event.name": "qwen-code.api_response", "input_token_count": prompt}
        return {"type": "system", "systemPayload": {"uiEvent": event | {"prompt_id": prompt_id}}}

    def said(kind, part, **more):
        return {"type": kind, "sessionId": "s", "message": {"parts": [part]}, **more}

    # Behind an OpenAI API, the 50 tokens of output hold the 30 of thought.
    counts = {"promptTokenCount": 900, "candidatesTokenCount": 50, "thoughtsTokenCount": 30}
    lines = [
        said("user", {"text": "go"}),
        telemetry(900, "s########0"),
        said("assistant", {"text": "ok"}, usageMetadata=counts | {"totalTokenCount": 950}),
        telemetry(400, "s#explorer#0"),
    ]
    [log] = read_logs(save("chat.jsonl", chained(lines, "uuid", "parentUuid")))
    assert (log.format, story(log.main)) == ("qwen-code", [">go", "<ok"])
    assert [(c.usage.prompt_tokens, c.usage.output_tokens) for c in log.billed] == [
        (900, 50),
        (400, 0),
    ]
