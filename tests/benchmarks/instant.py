"""An endpoint that answers at once. Run it, and it prints its base URL.

To make it wait before each answer, give the seconds as its argument.
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BYTES_PER_TOKEN = 6  # about right for generated text, so that nothing looks truncated


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    disable_nagle_algorithm = True

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.delay:
            time.sleep(self.server.delay)
        prompt = len(request) // BYTES_PER_TOKEN
        usage = {"prompt_tokens": prompt, "completion_tokens": 1, "total_tokens": prompt + 1}
        usage["prompt_tokens_details"] = {"cached_tokens": 0}
        streamed = b'"stream": true' in request[:100]
        said = {"delta" if streamed else "message": {"role": "assistant", "content": "ok"}}
        kind = "chat.completion.chunk" if streamed else "chat.completion"
        choices = [{"index": 0, **said, "finish_reason": "stop"}]
        text = json.dumps({"id": "1", "object": kind, "choices": choices, "usage": usage})
        body = (f"data: {text}\n\ndata: [DONE]\n\n" if streamed else text).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    endpoint = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    endpoint.delay = float(sys.argv[1]) if sys.argv[1:] else 0
    print(f"http://127.0.0.1:{endpoint.server_port}/v1", flush=True)
    endpoint.serve_forever()
