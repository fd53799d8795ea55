"""Runs a proxy as an arm: what it forwards to the model is the arm's output.

A call takes two steps. `exchange` sends the history to the proxy, and returns what the proxy
forwards, whose request is left waiting. Once the runner has made the call, `note_answer` gives that
request the reply and its real usage, and waits until the proxy has passed them on.
"""

from collections.abc import Mapping
from dataclasses import replace
from http import HTTPStatus

from outlast.bench.context.arm import Env
from outlast.bench.external import proxy_client
from outlast.bench.external.forwarded import OWN_CALL_HEADER, as_sent_in, read_call, request_body
from outlast.bench.external.placeholders import fill
from outlast.bench.external.process import ASKS_FOR_SERVER_EDITS, RUN_BY_HAND, ProgramFailed
from outlast.bench.external.program_file import Program
from outlast.bench.external.proxy_client import ProxyResponse
from outlast.bench.external.scratch import DUMMY_KEY
from outlast.bench.external.upstream import PROTOCOLS, ProgramCall
from outlast.bench.plugins.arm_part import ProgramHost
from outlast.bench.plugins.messages.message_view import MessageView
from outlast.bench.plugins.programs.program_arm import ProgramArm
from outlast.io.read.fields import parsed
from outlast.io.write.formatting import listed
from outlast.llm.prompt.messages import CACHE_PARAMS, Message, Request
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.request import APIS
from outlast.llm.protocols.server_protocol import Completion, RequestRefused
from outlast.llm.providers.edit_settings import asks_to_shorten_history

_POLL_SECONDS = 0.02
_EXIT_SECONDS = 0.5
_SHOWN_CHARACTERS = 300
_IGNORED_FIELDS = (*CACHE_PARAMS, "context_management", "prompt_cache_retention", "truncation")
"""Fields that would change a call's cost, but that the trial's profile decides."""
_UNUSED_REPLY = Message.of({"role": "assistant", "content": "OK."})
_MARK_OWN_CALLS = f"If it makes calls of its own, give those the header `{OWN_CALL_HEADER}: 1`"


class ProxyArm(ProgramArm):
    """Runs a proxy as the arm of one conversation."""

    reads_stdout = False

    def __init__(
        self, program: Program, settings: Mapping[str, object], host: ProgramHost, *, is_last: bool
    ) -> None:
        """`is_last` says that no later arm of a chain can still shorten what this one forwards."""
        super().__init__(program, settings, host)
        self._is_last = is_last
        self._api = program.file.api
        self._port = 0
        self._posted = self._forwarded = Request(())
        self._waiting: ProgramCall | None = None
        """The forwarded call, from its arrival until the model has answered."""
        self._forwarded_tokens = 0

    def start(self, env: Env) -> None:
        self._port = self.resources.enter_context(proxy_client.reserved_port())
        self.values["port"] = self._port
        super().start(env)
        self.restart_timer()
        ready_path = self.program.file.ready
        while not proxy_client.is_ready(self._port, ready_path):
            if isinstance(event := self.process.receive(_POLL_SECONDS), ProgramCall):
                self.charge(event)
            if self.seconds_left <= 0:
                task = f"answer GET {ready_path}" if ready_path else "open its port"
                raise self.process.timed_out(task, "It must listen on {{port}} of 127.0.0.1.")

    def exchange(self, request: Request, view: MessageView, env: Env) -> Request:
        if self._waiting:
            # No call was made of the last prompt, since a file had to be pasted in first.
            self._finish_call(_UNUSED_REPLY, Usage(self._forwarded_tokens, 0, 0, 1))
        params = {"model": self.host.model, "max_tokens": env.reply_tokens}
        if self.program.file.stream:
            params |= APIS[self._api].STREAMED
        self._posted = replace(request, params=params)
        self.restart_timer()
        self._post()
        too_long: Request | None = None
        while True:
            event = self._next_event("forward the call")
            if isinstance(event, ProxyResponse):
                if too_long:
                    return too_long  # The runner reports that it does not fit.
                self._post_again_or_fail(event)
            elif forwarded := self._read_or_serve(event):
                if self._fits(event, forwarded, view, env):
                    self._waiting, self._forwarded = event, forwarded
                    self._check_parameters(forwarded)
                    return forwarded
                too_long = forwarded

    def note_answer(self, reply: Message, usage: Usage, env: Env) -> None:
        with self.reporting_failure(), self.account.opened(env):
            self._finish_call(reply, usage)

    def _finish_call(self, reply: Message, usage: Usage) -> None:
        """Answer the forwarded call, and wait until the proxy has answered ours."""
        if (call := self._waiting) is None:
            return
        self._waiting = None
        self.restart_timer()
        usage = replace(
            usage,
            prompt_tokens=usage.prompt_tokens or self._forwarded_tokens,
            cached_tokens=usage.cached_tokens or 0,
            cache_write_tokens=usage.cache_write_tokens or 0,
            output_tokens=usage.output_tokens or self._posted.output_limit,
        )
        completion = Completion(self.host.model, as_sent_in(call.api, reply), usage)
        call.answer(completion)
        while isinstance(event := self._next_event("pass the reply on"), ProgramCall):
            if (again := self._read_or_serve(event)) is None:
                continue
            if (again.messages, again.tools) != (self._forwarded.messages, self._forwarded.tools):
                problem = "made two different calls that both look like the forwarded one"
                raise self.process.failure(problem, _MARK_OWN_CALLS)
            # A provider bills a call that is repeated after its answer. But if the proxy gave up
            # waiting, the delay was ours.
            if not call.is_abandoned:
                self.account.charge(again, self._posted.output_limit or 1)
            call = event
            call.answer(completion)
        is_stream = event.text.lstrip().startswith(("data:", "event:"))
        if event.status != HTTPStatus.OK or not (is_stream or isinstance(parsed(event.text), dict)):
            raise self._bad_response(event, "after the model had answered")

    def _post(self) -> None:
        file, api = self.program.file, APIS[self._api]
        usual = {"content-type": "application/json", **api.HEADERS, **api.auth(DUMMY_KEY)}
        headers = {
            name.lower(): fill(value, self.values) for name, value in (usual | file.headers).items()
        }
        path = fill(file.path or PROTOCOLS[self._api].ROUTE, self.values)
        body = request_body(self._api, self._posted)
        proxy_client.post_in_background(self._port, path, headers, body, self.process.post)

    def _next_event(self, task: str) -> ProgramCall | ProxyResponse:
        event = self.process.receive(self.seconds_left) if self.seconds_left > 0 else None
        if not isinstance(event, ProgramCall | ProxyResponse):
            raise self.process.timed_out(task)
        return event

    def _read_or_serve(self, call: ProgramCall) -> Request | None:
        """Return the call's request if it is the forwarded one. Any other is answered here."""
        try:
            forwarded = read_call(call, self._api, self._posted)
        except RequestRefused as refusal:
            call.refuse(refusal)
            return None
        if forwarded is None:
            self.charge(call)
        return forwarded

    def _fits(self, call: ProgramCall, forwarded: Request, view: MessageView, env: Env) -> bool:
        """Refuse a prompt that is too long, as a provider would, so that the proxy may cut it."""
        rewritten = view.rewritten(forwarded.messages, self._sent)
        self._forwarded_tokens = env.tokens(self.with_tools_and_lifetime(rewritten, forwarded))
        needed = self._forwarded_tokens + env.reply_tokens
        if needed <= env.limit or not self._is_last:
            return True
        try:
            # Anthropic's API would cut the reply short, but the script needs all of it.
            prompt = needed if call.api == "anthropic" else self._forwarded_tokens
            call.protocol.allowed_output(prompt, env.reply_tokens, env.limit)
        except RequestRefused as refusal:
            call.refuse(refusal)
        return False

    def _post_again_or_fail(self, response: ProxyResponse) -> None:
        """Deal with a response that came before any forwarded call. A rate limit is waited out."""
        if response.status == HTTPStatus.OK:
            raise self.process.failure(
                "answered without forwarding the call, so its cost cannot be known",
                "If it answers from a cache of its own, turn that off. It must forward to "
                "{{upstream}}",
            )
        if response.status != HTTPStatus.TOO_MANY_REQUESTS:
            raise self._bad_response(response, "and forwarded nothing")
        pause = max(_POLL_SECONDS, response.retry_after)
        if pause >= self.seconds_left:
            raise self.process.failure(
                f"kept to a rate limit (HTTP 429) for more than {self.process.timeout:g} s",
                "Turn its rate limit off, or raise `timeout` in its file",
            )
        self.process.exit_status(pause)  # This waits, but not for a proxy that has exited.
        self._post()

    def _bad_response(self, response: ProxyResponse, when: str) -> ProgramFailed:
        text = " ".join(response.text[:_SHOWN_CHARACTERS].split())
        if response.status is not None:
            next_step = "Check its `api` and `path`, and that it forwards to {{upstream}}"
            return self.process.failure(
                f"answered HTTP {response.status} {when}: {text}", next_step
            )
        if self.process.exit_status(_EXIT_SECONDS) is not None:
            return self.process.ended()
        return self.process.failure(f"gave no HTTP response {when}: {text}", RUN_BY_HAND)

    def _check_parameters(self, forwarded: Request) -> None:
        """Fail if the proxy relies on the server's edits, and warn of other fields that it sets."""
        if asks_to_shorten_history(forwarded.params):
            raise ProgramFailed(ASKS_FOR_SERVER_EDITS)
        changed = [
            f"`{name}`"
            for name in _IGNORED_FIELDS
            if forwarded.params.get(name) not in (None, self._posted.params.get(name))
        ]
        if changed:
            self.advice = (
                f"sets {listed(changed)}, which its figures leave out: only the messages, tools "
                "and cache markers that it forwards are sent on. Set the rest in the profile."
            )
