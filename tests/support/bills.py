"""Claude Code sessions whose bills can be worked out by hand."""

from support import logs

OPUS = "claude-opus-4-5"  # dollars a million: 5 in, 0.5 cached, 6.25 or 10 written, 25 out


def usage(read, written, output=100, hourly=False):
    lifetimes = {"ephemeral_1h_input_tokens": written * hourly}
    return {
        "input_tokens": 0,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": output,
        "cache_creation": lifetimes,
    }


def turn(name, at, used, model=OPUS, said="Go on.", reply="Done.", **more):
    return [logs.claude_user(said, at), logs.claude_reply(name, reply, at + 1, used, model, **more)]


def session(path, *turns, name=None):
    lines = logs.chained([line for each in turns for line in each], "uuid", "parentUuid")
    named = {"sessionId": name or str(path), "cwd": "/home/me/shop"}
    return logs.save(path, [line | named for line in lines])
