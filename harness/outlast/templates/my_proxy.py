"""Cuts the middle out of long tool results, and forwards each call to the model."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.error import HTTPError
from urllib.request import Request, urlopen

PORT, UPSTREAM, LONGEST_CHARACTERS = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])


def shortened(text: str) -> str:
    if len(text) <= LONGEST_CHARACTERS:
        return text
    half = LONGEST_CHARACTERS // 2
    return f"{text[:half]}\n[…]\n{text[len(text) - half :]}"


class Proxy(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for message in body["messages"]:
            if message["role"] == "tool":
                message["content"] = shortened(message["content"])

        headers = {"Content-Type": "application/json"}
        try:
            response = urlopen(Request(UPSTREAM + self.path, json.dumps(body).encode(), headers))
        except HTTPError as refusal:  # The agent needs to hear that a prompt was too long.
            response = refusal
        with response:
            self.send_response(response.status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(response.read())

    def log_message(self, format: str, *arguments: object) -> None:
        """Print no line for each request."""


HTTPServer(("127.0.0.1", PORT), Proxy).serve_forever()
