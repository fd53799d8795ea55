"""Gives an agent its turns, and notices when each one ends. Each protocol has a driver."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from outlast.bench.external.placeholders import fill_data
from outlast.bench.external.process import ProgramProcess
from outlast.bench.external.program_file import ProgramFile
from outlast.io.read.fields import Record, as_dict, at, objects, parsed
from outlast.llm.prompt.messages import compact_json, json_bytes

_OWN_PROMPT = {"user": "{{user}}", "system": "{{system}}", "tools": "{{tools}}"}
_METHOD_NOT_FOUND = -32601


class Driver(ABC):
    """Talks to an agent's process. `launch` starts one, for a command that the file gives."""

    def __init__(
        self, file: ProgramFile, launch: Callable[[Sequence[str]], ProgramProcess], folder: Path
    ) -> None:
        self._file = file
        self._launch = launch
        self._folder = folder
        self._process: ProgramProcess | None = None
        self._has_session = False

    @property
    def can_restart(self) -> bool:
        """Whether a new process can go on with the session."""
        return self._file.resume is not None

    @abstractmethod
    def start_turn(self, values: Mapping[str, object]) -> None:
        """Send the user's message, which is `values["user"]`. A process is started if needed."""

    @abstractmethod
    def ends_turn(self, line: bytes) -> bool:
        """Take in a line of the agent's stdout, and return whether the turn is over."""

    def on_exit(self) -> None:
        """Raise an error, unless the end of the agent's output is the end of its turn."""
        raise self.process.ended()

    def stop(self, *, keep_session: bool) -> None:
        """End the process. The next turn starts another, in the same session or in a new one."""
        if self._process:
            if keep_session:
                # An agent that ends by itself has time to save its session.
                self._process.close_stdin()
                self._process.exit_status()
            self._process.close()
        self._process = None
        self._has_session &= keep_session

    @property
    def process(self) -> ProgramProcess:
        """The agent's process, which is started if there is none."""
        if self._process is None:
            resume = self._file.resume if self._has_session else None
            self._process = self._launch(resume or self._file.command)
        return self._process


class LinesDriver(Driver):
    """One process gets a line of JSON for each turn, and prints one when the turn is over."""

    def start_turn(self, values: Mapping[str, object]) -> None:
        self.process.send_line(json_bytes(fill_data(self._file.prompt or _OWN_PROMPT, values)))
        self._has_session = True

    def ends_turn(self, line: bytes) -> bool:
        event = _record_in(line)
        is_done = all(at(event, key) == value for key, value in self._file.done.items())
        # A coding agent's last line says why a turn ended early, so an error may quote it.
        if self._file.tools or not is_done:
            self.process.pass_on(line)
        return is_done


class CommandDriver(Driver):
    """Each turn is a new process, which reads the message on stdin and exits when it is done."""

    def start_turn(self, values: Mapping[str, object]) -> None:
        self.stop(keep_session=True)
        self.process.send_line(str(values["user"]).encode(errors="replace"))
        self.process.close_stdin()
        self._has_session = True

    def ends_turn(self, line: bytes) -> bool:
        self.process.pass_on(line)
        return False

    def on_exit(self) -> None:
        if self.process.exit_status(self.process.timeout) != 0:
            raise self.process.ended()


class AcpDriver(Driver):
    """One process speaks the Agent Client Protocol, which is JSON-RPC in lines."""

    def __init__(
        self, file: ProgramFile, launch: Callable[[Sequence[str]], ProgramProcess], folder: Path
    ) -> None:
        super().__init__(file, launch, folder)
        self._ids = count(1)
        self._awaited: tuple[int, str] = (0, "")
        """The id and the method of our request that is still to be answered."""
        self._session_id = self._message = ""

    @property
    def can_restart(self) -> bool:
        return True

    def start_turn(self, values: Mapping[str, object]) -> None:
        self._message = str(values["user"])
        if self._process:
            self._send_message()
        else:
            self._request("initialize", protocolVersion=1, clientCapabilities={})

    def ends_turn(self, line: bytes) -> bool:
        event = _record_in(line)
        awaited_id, method = self._awaited
        if "method" in event:
            if "id" in event:
                self._answer(event)
            return False
        if event.get("id") != awaited_id:
            self.process.pass_on(line)
            return False
        if "error" in event:
            problem = f"refused {method}: {compact_json(event['error'])[:300]}"
            raise self.process.failure(problem, "Check its program file")
        if method == "session/prompt":
            return True
        if method == "initialize":
            self._open_session()
        else:
            self._session_id = at(event, "result.sessionId") or self._session_id
            self._has_session = True
            self._send_message()
        return False

    def _open_session(self) -> None:
        place: Record = {"cwd": str(self._folder), "mcpServers": []}
        if self._has_session:
            self._request("session/load", sessionId=self._session_id, **place)
        else:
            self._request("session/new", **place)

    def _send_message(self) -> None:
        prompt = [{"type": "text", "text": self._message}]
        self._request("session/prompt", sessionId=self._session_id, prompt=prompt)

    def _request(self, method: str, **params: Any) -> None:
        self._awaited = (next(self._ids), method)
        self._send(id=self._awaited[0], method=method, params=params)

    def _answer(self, request: Record) -> None:
        """Allow a tool call, since each one is the scripted model's. Offer nothing else."""
        options = objects(at(request, "params.options"))
        allowing = [option for option in options if option.get("kind") == "allow_once"]
        if request["method"] == "session/request_permission" and allowing:
            outcome = {"outcome": "selected", "optionId": allowing[0].get("optionId")}
            self._send(id=request["id"], result={"outcome": outcome})
        else:
            error = {"code": _METHOD_NOT_FOUND, "message": "Outlast does not offer this."}
            self._send(id=request["id"], error=error)

    def _send(self, **fields: Any) -> None:
        self.process.send_line(json_bytes({"jsonrpc": "2.0", **fields}))


DRIVERS: dict[str, type[Driver]] = {
    "lines": LinesDriver,
    "command": CommandDriver,
    "acp": AcpDriver,
}


def _record_in(line: bytes) -> Record:
    return as_dict(parsed(line.decode(errors="replace")))
