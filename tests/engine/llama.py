"""A real llama.cpp server on loopback. `make engine-files` fetches what it needs.

python llama.py [--model M] [--port N]        serve until Ctrl-C
python llama.py [--model M] -- COMMAND {url}  serve while COMMAND runs
"""

import argparse
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

HERE = Path(__file__).resolve().parent
FILES = HERE.parents[1] / ".engine"
TOKENIZER = FILES / "models/hf/tokenizer.json"
WHOLE = "smollm2-135m"
# The same tokenizer and template over the model's last layer alone. It writes nonsense, some
# twenty times faster, and the server counts and caches as it does for the whole model.
ONE_LAYER = "smollm2-one-layer"
# A larger model that makes sound tool calls, with its own template.
TOOL_CALLER = "granite-4.0-350m"
WINDOW = 4096
PATIENCE = 120


@contextmanager
def serving(model=WHOLE, window=WINDOW, port=None):
    """Yield the base URL of a fresh server with one slot, and stop it afterwards."""
    port = port or free_port()
    settings = {
        "--model": FILES / f"models/{model}-q8_0.gguf",
        # Without an alias, replies name the model by its file.
        "--alias": model,
        "--host": "127.0.0.1",
        "--port": port,
        "--ctx-size": window,
        "--parallel": 1,
        "--cache-ram": 0,
        # Threads wait for each other by spinning, which crawls on a busy machine.
        "--threads": max(1, (os.cpu_count() or 1) // 2),
    }
    if model == TOOL_CALLER:
        settings["--temp"] = 0
    else:
        # SmolLM2's own template silently drops tool definitions and calls.
        settings["--chat-template-file"] = HERE / "chatml-tools.jinja"
    program = shutil.which("llama-server") or FILES / "llama/bin/llama-server"
    command = [str(word) for pair in settings.items() for word in pair]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        server = subprocess.Popen([program, *command], stdout=log, stderr=log)
        try:
            if not comes_up(server, port):
                log.seek(0)
                raise RuntimeError(f"llama-server did not start:\n{log.read()[-2000:]}")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()
            server.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def comes_up(server, port):
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        time.sleep(0.2)
        if server.poll() is not None:
            return False
        connection = HTTPConnection("127.0.0.1", port, timeout=5)
        with suppress(OSError, HTTPException):
            connection.request("GET", "/health")
            if connection.getresponse().status == 200:
                return True
    return False


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--model", choices=[WHOLE, ONE_LAYER, TOOL_CALLER], default=WHOLE)
    parser.add_argument("--port", type=int)
    parser.add_argument("command", nargs="*")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(arguments.model, port=arguments.port) as url:
        if arguments.command:
            return subprocess.call([word.replace("{url}", url) for word in arguments.command])
        print(f"Serving {arguments.model} at {url}. Ctrl-C stops it.", flush=True)
        while True:
            time.sleep(3600)
    return 130


if __name__ == "__main__":
    sys.exit(main())
