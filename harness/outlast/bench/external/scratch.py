"""Gives a program a HOME of its own, and an environment from which it cannot spend money."""

import json
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from outlast.bench.external.placeholders import fill, fill_data
from outlast.bench.external.program_file import Program

LOOPBACK = "127.0.0.1"
DUMMY_KEY = "outlast-dummy-key"

_SECRET_NAME = re.compile(
    r"KEY|TOKEN(?!IZER|_CACHE)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|AUTH(?!OR(?!I))|COOKIE|BEARER"
    r"|(^|_)(PAT|PASS|JWT|DSN|CREDS?|HEADERS)($|_)",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"^(sk-|AIza|gsk_|xai-|hf_|gh[pousr]_|github_pat_|eyJ)|://[^/\s]+@")
# These lead to a provider, or to the user's own configuration and logins.
_LEADS_OUTSIDE = re.compile(
    r"^(XDG|OPENAI|ANTHROPIC|CLAUDE|CODEX|GEMINI|GOOGLE|CLOUDSDK|AZURE|AWS|OUTLAST|DBUS)_"
    r"|_(BASE_URL|API_BASE|API_URL|ENDPOINT|PROXY)$|^(NETRC|HF_HOME)$",
    re.IGNORECASE,
)
_ALWAYS_INHERITED = ("PATH", "LANG", "LC_ALL")
_KEY_VARIABLES = ("OUTLAST_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
# The shell waits for a line, or for the end of its input, which comes even if Outlast is killed.
_REMOVE_FOLDER = 'read -r line; chmod -R u+rwx "$0"; rm -rf "$0"'


class Scratch:
    """A temporary folder with a program's HOME. It lasts until `close`, or until Outlast ends."""

    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="outlast-program-")).resolve()
        remover_input, self.keep_alive = os.pipe()
        """The folder is removed once every process that holds this descriptor has ended."""
        self._remover = subprocess.Popen(
            ["/bin/sh", "-c", _REMOVE_FOLDER, self.root],
            stdin=remover_input,
            stdout=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            cwd="/",
            start_new_session=True,
        )
        os.close(remover_input)
        self.home = self.root / "home"
        self.home.mkdir()
        (self.root / "tmp").mkdir()
        # Nothing listens on this port, and holding it keeps anything else from doing so.
        self._dead_end = socket.socket()
        self._dead_end.bind((LOOPBACK, 0))

    def values(self, upstream: str, model: str, window: int) -> dict[str, object]:
        """Return the placeholders of one conversation. `upstream` is our address without /v1."""
        return {
            "upstream": upstream,
            "upstream_host": upstream.partition("://")[2],
            "model": model,
            "window": window,
            "home": str(self.home),
        }

    def write_files(self, program: Program, values: Mapping[str, object]) -> None:
        """Save the program's configuration files in its HOME."""
        for name, contents in program.file.files.items():
            path = self.home / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(contents, str):
                text = fill(contents, values)
            elif path.suffix == ".toml" and isinstance(contents, dict):
                text = "\n".join(_toml_pairs(fill_data(contents, values)))
            else:
                text = json.dumps(fill_data(contents, values), indent=2)
            path.write_text(text, encoding="utf-8")

    def environment(
        self,
        program: Program,
        values: Mapping[str, object],
        *,
        key_variable: str | None,
        inherit: bool = True,
    ) -> dict[str, str]:
        """Return the program's environment variables. Those of its file come last, and so win.

        `key_variable` holds the provider's key, and those that start with its name hold the keys of
        single arms. Without `inherit`, only PATH and the locale come from the user's environment.
        """
        inherited = {
            name: value
            for name, value in os.environ.items()
            if (inherit or name in _ALWAYS_INHERITED)
            and not (key_variable and name.startswith(key_variable))
            and not _SECRET_NAME.search(name)
            and not _SECRET_VALUE.search(value)
            and not _LEADS_OUTSIDE.search(name)
        }
        return {
            **inherited,
            "HOME": str(self.home),
            "TMPDIR": str(self.root / "tmp"),
            "PYTHONUNBUFFERED": "1",
            "OUTLAST_MODEL": str(values["model"]),
            **_base_urls(str(values["upstream"])),
            **dict.fromkeys(_KEY_VARIABLES, DUMMY_KEY),
            **self._proxy_variables(),
            **{name: fill(value, values) for name, value in program.file.env.items()},
        }

    def close(self) -> None:
        """Remove the folder. Call this once, after the program's processes have been closed."""
        self._dead_end.close()
        os.write(self.keep_alive, b"\n")
        os.close(self.keep_alive)
        self._remover.wait()

    def _proxy_variables(self) -> dict[str, str]:
        """Return the variables that send every request, except to this machine, to a dead end."""
        dead_end = f"http://{LOOPBACK}:{self._dead_end.getsockname()[1]}"
        variables = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), dead_end)
        variables["no_proxy"] = f"{LOOPBACK},localhost,::1"
        upper_case = {name.upper(): value for name, value in variables.items()}
        # Node obeys them only if asked, and then warns at every start that this is experimental.
        for_node = {"NODE_USE_ENV_PROXY": "1", "NODE_NO_WARNINGS": "1"}
        return {**variables, **upper_case, **for_node}


def _base_urls(upstream: str) -> dict[str, str]:
    with_version = ("OUTLAST_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE")
    without_version = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "GOOGLE_GEMINI_BASE_URL")
    return dict.fromkeys(with_version, f"{upstream}/v1") | dict.fromkeys(without_version, upstream)


def _toml_pairs(table: Mapping[str, object]) -> list[str]:
    """Return a table as TOML's `key = value` pairs, which write all else as JSON does."""

    def written(value: object) -> str:
        if isinstance(value, dict):
            return f"{{{', '.join(_toml_pairs(value))}}}"
        if isinstance(value, list):
            return f"[{', '.join(map(written, value))}]"
        return json.dumps(value, ensure_ascii=False)

    return [f"{written(key)} = {written(value)}" for key, value in table.items()]
