"""Claude Code sessions whose bill is known by arithmetic."""

from outlast.llm.prompt.filler import generate
from support import logs

MODEL = "claude-sonnet-4-5"
INPUT, READ, OUTPUT = 3e-6, 0.3e-6, 15e-6
WRITE = {300: 3.75e-6, 3600: 6e-6}
OPENING, SAID, REPLY = 20_000, 996, 96
GROWTH = SAID + REPLY + 8


def session(pauses, ttl=300, *, warm=0, misses=(), models=None, name="s", said=SAID):
    """Turns with these pauses between them. Each call writes all that it did not read."""
    lines, time, held = [], 0, {}
    for n, pause in enumerate([0, *pauses]):
        time += pause
        model = models[n] if models else MODEL
        prompt = OPENING + said + n * (said + REPLY + 8)
        size, used = held.get(model, (0, 0))
        cached = 0 if n in misses else size if size and time - used <= ttl else warm
        kind = f"ephemeral_{'1h' if ttl > 300 else '5m'}_input_tokens"
        usage = {
            "input_tokens": 0,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": prompt - cached,
            "cache_creation": {kind: prompt - cached},
            "output_tokens": REPLY,
        }
        reply = logs.claude_reply(f"{name}{n}", generate((name, n), REPLY), time, usage)
        reply["message"] |= {"model": model, "stop_reason": "end_turn"}
        lines += [logs.claude_user(generate((name, "user", n), said), time), reply]
        held[model] = prompt, time
    return logs.chained(lines, "uuid", "parentUuid", name)


def prompts(calls):
    return [OPENING + SAID + n * GROWTH for n in range(calls)]


def cold_cost(calls, ttl):
    return sum(prompts(calls)) * WRITE[ttl] + calls * REPLY * OUTPUT


def warm_cost(calls, ttl):
    *earlier, last = prompts(calls)
    return last * WRITE[ttl] + sum(earlier) * READ + calls * REPLY * OUTPUT
