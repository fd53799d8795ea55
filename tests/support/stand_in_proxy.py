"""A small proxy: `stand_in_proxy.py MODE PORT UPSTREAM`. It logs each reply in replies.jsonl."""

import json
import sys
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from stand_in_filter import clear, summarise

MODE, PORT, UPSTREAM = sys.argv[1:]


class Proxy(BaseHTTPRequestHandler):
    requests = 0

    def do_POST(self):
        Proxy.requests += 1
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, reply = self.respond(body)
        with Path("replies.jsonl").open("ab") as log:
            log.write(reply + b"\n")
        self.send_response(status)
        self.send_header("retry-after", "0")
        self.end_headers()
        self.wfile.write(reply)

    def respond(self, body):
        if MODE == "rate-limit" and Proxy.requests % 2:
            return 429, b"{}"
        if MODE == "cache" and Proxy.requests > 2:
            return 200, b'{"choices": []}'
        if MODE == "broken":
            return 500, b"out of order"
        if MODE == "crash":
            sys.exit("lost my marbles")
        if MODE == "twice":
            self.forward(body)
        if MODE == "second-opinion":
            self.forward({**body, "messages": body["messages"][1:]})
        status, reply = self.forward(self.edited(body))
        if MODE == "cut-if-refused" and status == 400:
            return self.forward({**body, "messages": clear(body["messages"])})
        return status, reply

    def edited(self, body):
        if MODE == "clear":
            clear_results(body)
        if MODE == "summarise":
            body["messages"] = summarise(body["messages"], self.summary_with(body))
        if MODE == "rebuild":
            return {name: body[name] for name in ("model", "messages", "tools") if name in body}
        if MODE == "reroute":
            body["model"] = "cheaper"
        if MODE == "server-edits":
            body["context_management"] = {"edits": [{"type": "clear_tool_uses_20250919"}]}
        if MODE == "mark-tools":
            body["tools"][-1]["cache_control"] = {"type": "ephemeral"}
        if MODE == "mark-for-an-hour":
            marker = {"type": "ephemeral", "ttl": "1h"}
            body["messages"][-1]["content"][-1]["cache_control"] = marker
        return body

    def summary_with(self, body):
        def complete(messages, max_tokens):
            changes = {"messages": messages, "max_tokens": max_tokens, "tools": []}
            _, reply = self.forward(body | changes)
            return json.loads(reply)["choices"][0]["message"]["content"]

        return complete

    def forward(self, body):
        request = urllib.request.Request(UPSTREAM + self.path, json.dumps(body).encode())
        try:
            with urllib.request.urlopen(request) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def log_message(self, *_):
        pass


def clear_results(body):
    """Clear every tool result but the newest, in any of the three APIs."""
    entries = body.get("input") or clear(body["messages"])
    blocks = [b for e in entries if isinstance(e.get("content"), list) for b in e["content"]]
    for block in [block for block in blocks if block["type"] == "tool_result"][:-1]:
        block["content"] = "[cleared]"
    for item in [item for item in entries if item.get("type") == "function_call_output"][:-1]:
        item["output"] = "[cleared]"


HTTPServer(("127.0.0.1", int(PORT)), Proxy).serve_forever()
