"""Plays one conversation of a trial, step by step. This is the benchmark's main loop.

A step is one call to the model. The script fixes what the user says, what the model replies and
what the tools return, so the only thing that differs between arms is the prompt that is sent.
"""

from outlast.bench.audit.auditor import ArmEdit, Auditor, AuditResult, Forgotten
from outlast.bench.audit.refetch import refetch_batches, refetch_reply
from outlast.bench.context.context import Context
from outlast.bench.context.items import Item, Reply, ToolCall, scripted
from outlast.bench.ledger.records import Purpose
from outlast.bench.plugins.arm_part import ProgramHost
from outlast.bench.plugins.chain import Chain
from outlast.bench.runner.caller import Caller, TrialEnded
from outlast.bench.runner.channel import Channel
from outlast.bench.runner.conversation_parts.arm_env import ArmEnv
from outlast.bench.runner.conversation_parts.compactions import ScriptedCompactor
from outlast.bench.runner.conversation_parts.pings import Pinger
from outlast.bench.runner.conversation_parts.probes import send_probes
from outlast.bench.runner.conversation_parts.server_view import ServerView, replaced_by
from outlast.bench.runner.conversation_parts.whole_history import without_reasoning
from outlast.bench.runner.spot_check import SpotChecker, StepWatcher
from outlast.bench.scenario.steps import Quote, ScriptStep
from outlast.llm.endpoints.base import Answer
from outlast.llm.prompt.messages import Message
from outlast.llm.providers.dialect import DEFAULT_MODEL


class Conversation:
    """One history, with its own instance of the arm. Each sub-agent is a conversation too.

    All conversations of a trial share `forgotten`, their counts of forgotten user messages.
    """

    def __init__(
        self,
        name: str,
        caller: Caller,
        forgotten: dict[str, Forgotten],
        checker: SpotChecker | None = None,
    ) -> None:
        self.plan = caller.plan
        self.chain = self._new_chain()
        self.channel = Channel(name, caller, writes_messages=self.chain.rewrites_messages)
        self.env = ArmEnv(self.channel)
        self.pinger = Pinger(self.channel)
        self._auditor = Auditor(
            name, caller.counter.text, self.channel.facts, self.channel.summaries, forgotten
        )
        self._compactor = ScriptedCompactor(self.channel, self._auditor)
        self._watcher = checker and StepWatcher(checker, self.channel, self._auditor)
        self.context = Context(inline=self.plan.workload.scenario.tool_style == "inline")
        """What the arm is offered next. For an arm over messages, this is the whole history."""
        self.prompt = self.context
        """What the arm made of the context, and so what the model is sent."""
        self._server = ServerView(self.channel)
        self._seen = self.prompt
        """What the model sees of the prompt. That is all of it, unless the server edits it."""
        self._withheld_tokens = 0
        """How many tokens the context has beyond what the model sees."""

    def play(self, step: ScriptStep, now: float) -> None:
        """Play one step: ask the arm, fetch again what it dropped, audit the prompt, and call."""
        self.channel.clock = now
        self._begin(step)
        edit = self._ask_arm()
        if self._watcher:
            self._watcher.watch(self._seen)
        edit, quotes = self._fetch_needs(step, edit)

        quotes_missing = bool(quotes) if self.plan.workload.has_uses else None
        audit = self._auditor.result(step, self._seen, edit, quotes_missing=quotes_missing)
        answer = self._call("step", step.output, audit)

        self.pinger.note_call(self.prompt)
        self._compactor.note_call(self._seen, arm_changed_it=edit.changed)
        if self.plan.settings.probe:
            send_probes(self.channel, self.prompt)
        self._append(*self._results_of(step, answer))

    def close(self) -> None:
        """End the programs that serve as this conversation's arm, if there are any."""
        self.chain.close()

    def _new_chain(self) -> Chain:
        provider = self.plan.provider
        model = provider.model or DEFAULT_MODEL
        return Chain(
            self.plan.arm, ProgramHost(model, provider.api_key_env, self.plan.settings.timeout)
        )

    def _call(self, purpose: Purpose, reply: Message, audit: AuditResult) -> Answer:
        """Send the prompt. A proxy that forwarded it is then given the answer that it waits for."""
        answer = self._send(purpose, reply, audit)
        if answer.paused:
            answer = self._send(purpose, reply, audit)
        if answer.paused:
            raise TrialEnded("exhausted", "the summary alone passes the trigger for compaction")
        if self.chain.programs:
            is_own_reply = self.plan.settings.replies == "live" and not reply.calls
            if is_own_reply and answer.reply and answer.reply.text:
                reply = Message.of({"role": "assistant", "content": answer.reply.text})
            self.chain.note_answer(reply, answer.usage, self.env)
        return answer

    def _send(self, purpose: Purpose, reply: Message, audit: AuditResult) -> Answer:
        """Make one call. If the server compacts, its summary replaces the history from then on."""
        answer = self.channel.call(purpose, self.prompt, reply, audit)
        if answer.compaction:
            summary = self._server.summary_item(answer.compaction)
            self.context = replaced_by(summary, self.context)
            self.prompt = replaced_by(summary, self.prompt)
            self._withheld_tokens = 0
        return answer

    def _begin(self, step: ScriptStep) -> None:
        """Apply all that the script has happen before the step's call."""
        previous_system = self.channel.step.system
        self.channel.step = step
        if step.restart:
            self.chain.close()
            self.chain = self._new_chain()
        compacted = self._compactor.compact_if_due(self.context, self.prompt)
        if compacted is not None:
            self.context = self.prompt = compacted
            self._withheld_tokens = 0
        if step.drops_reasoning:
            self.context = without_reasoning(self.context)
        if step.system != previous_system:
            self.context = self.context.with_system(step.system)
        if step.new_tools:
            self.context = self.context.with_tools((*self.context.tools, *step.new_tools))
        self._auditor.losses.expect(step)
        self._append(*step.arrives)

    def _ask_arm(self) -> ArmEdit:
        """Let the arm turn the context into a prompt, and return what it and the server did."""
        offered, size = self.context, self.channel.size
        offered_tokens = size(offered)
        fullness = (self.env.tokens(offered) + self.env.reply_tokens) / self.env.limit
        self.context, self.prompt = self.chain.apply(offered, self.env)
        self.channel.cache_lifetime = self.prompt.cache_lifetime

        seen = self._seen = self._server.seen(self.prompt)
        is_untouched = seen is offered
        prompt_tokens = offered_tokens if is_untouched else size(seen)
        # What was withheld last time has been offered again, but is not newly dropped.
        dropped_tokens = max(0, offered_tokens - prompt_tokens - self._withheld_tokens)
        withholds = self.context is not seen
        self._withheld_tokens = size(self.context) - prompt_tokens if withholds else 0
        self._auditor.observe(self.channel.step, offered, seen, fullness)
        return ArmEdit(dropped_tokens, changed=not is_untouched and seen != offered)

    def _fetch_needs(self, step: ScriptStep, edit: ArmEdit) -> tuple[ArmEdit, list[Quote]]:
        """Fetch what the step lacks, and return the arm's edit with the missing quotes."""
        audit, tools = self._auditor.audit, self._auditor.losses.tools
        fetched: list[Quote] = []
        for reads, quotes in refetch_batches(
            step,
            audit,
            tool_searches=lambda: tools.searches(step, self._seen, audit),
            server_compacts=lambda: self._server.compacts and not self.context.inline,
        ):
            edit = self._refetch(reads, edit)
            fetched += quotes
        return edit, fetched

    def _refetch(self, reads: list[ToolCall], edit: ArmEdit) -> ArmEdit:
        """Fetch again what the step lacks, and ask the arm once more.

        Return what the step's own ledger line has to report of both of the arm's edits.
        """
        if self.context.inline:
            # Without tool calls the results are pasted in, which takes no call of its own.
            unreported_tokens, pasted_reads = edit.dropped_tokens, edit.pasted_reads + len(reads)
        else:
            reply = refetch_reply(reads, self.plan.workload.refetch_tokens)
            audit = AuditResult(dropped_tokens=edit.dropped_tokens, rereads=len(reads))
            self._call("reread", reply, audit)
            unreported_tokens = pasted_reads = 0
        self._append(*reads)
        second_edit = self._ask_arm()
        return ArmEdit(
            dropped_tokens=unreported_tokens + second_edit.dropped_tokens,
            changed=edit.changed or second_edit.changed,
            pasted_reads=pasted_reads,
        )

    def _append(self, *items: Item) -> None:
        """Add items of the script to the context and to the prompt."""
        self._auditor.expect(items)
        if recorder := self.channel.recorder:
            recorder.expect(items)
        context = self.context.append(*items)
        self.prompt = context if self.prompt is self.context else self.prompt.append(*items)
        self.context = context

    def _results_of(self, step: ScriptStep, answer: Answer) -> list[Item]:
        """Return what the call adds to the history. `--replies live` keeps the model's own text."""
        results = step.results
        live_reply = answer.reply if self.plan.settings.replies == "live" else None
        if live_reply and live_reply.text and len(results) == 1 and isinstance(results[0], Reply):
            return [scripted(results[0].with_text(live_reply.text))]
        return results
