"""One conversation of a trial: ask the arm, fetch what it dropped, call, record."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from outlast.context.audit import Audit
from outlast.context.context import Context
from outlast.context.items import Command, FileRead, Item, Note, Reminder, Reply, scripted
from outlast.context.render import Renderer, assistant_message
from outlast.context.sizer import Sizer
from outlast.endpoints.base import Answer
from outlast.ledger.records import Purpose
from outlast.plugins.chain import Chain
from outlast.runner.caller import CALL_SECONDS, Caller, CallSpec, TrialOver
from outlast.runner.env import ArmEnv
from outlast.runner.recall import PROBE_INSTRUCTION, PROBE_SPARE_TOKENS, Recall, score
from outlast.scenario.prose import generate
from outlast.scenario.steps import Compact, Need, ScriptStep
from outlast.wire.difference import first_difference
from outlast.wire.messages import Message, Request
from outlast.wire.validity import pairing_fault

COMPACT_INSTRUCTION = "Summarise this conversation, so that work can go on from the summary."


class Conversation:
    def __init__(self, name: str, caller: Caller, forgotten: dict[str, int]) -> None:
        self.name, self.caller, self.plan = name, caller, caller.plan
        self.chain, self.env = Chain(self.plan.arm), ArmEnv(self)
        self.renderer = Renderer(self.plan.start.salt)
        self.size = Sizer(self.renderer, caller.simulator.counter)
        self.audit, self.recall = Audit(), Recall()
        self.context = Context(inline=self.plan.workload.scenario.tool_style == "inline")
        """What is carried forward. Under a plain arm that is the whole history."""
        self.sent = self.context
        self.step = ScriptStep(name)
        self.clock = 0.0
        self.last_call: float | None = None
        self.summariser_failed = False
        self._previous: Request | None = None
        self._withheld = 0
        self._side_calls = 0
        self._forgotten = forgotten
        self._forgotten_before_compaction = 0

    def play(self, step: ScriptStep, now: float) -> None:
        self.clock = now
        self._prepare(step)
        dropped, changed = self._ask_arm()
        pasted = 0
        if missing := self._missing():
            reads = _refetched(missing, step)
            if self.context.inline:
                pasted = len(reads)
            else:
                asking = {"dropped_tokens": dropped, "rereads": len(reads)}
                self._call("reread", assistant_message(reads), asking)
                dropped = 0
            self._append(*reads)
            dropped_again, changed_again = self._ask_arm()
            dropped, changed = dropped + dropped_again, changed or changed_again
        fields = {"dropped_tokens": dropped, "changed": changed, "rereads": pasted}
        answer = self._call("step", step.output, fields | self._findings())
        if self.plan.settings.probe:
            self._probe()
        self._append(*self._results(answer))

    def allowance(self, output: Message) -> int:
        return max(1, self.caller.simulator.counter.output(output))

    def complete(self, context: Context, max_tokens: int) -> str | None:
        seed = (self.plan.script_seed, self.name, self._side_calls)
        filler = assistant_message([Reply(generate(seed, min(max_tokens, self.plan.limit)))])
        answer = self._call_aside("summary", context, filler, max_tokens)
        text = answer.reply.text if answer.status == "ok" and answer.reply else ""
        if not text.strip():
            self.summariser_failed = True
            return None
        self.recall.summarised(text, self.step.number, real=self.plan.live)
        return text

    def _prepare(self, step: ScriptStep) -> None:
        system_changed, self.step = step.system != self.step.system, step
        if step.restart:
            self.chain = Chain(self.plan.arm)
        for compaction in step.compactions:
            self._compact(compaction)
        if step.drops_reasoning:
            thinking = [reply for reply in self.context.of(Reply) if reply.reasoning]
            self.context = self.context.swap({reply: _unreasoned(reply) for reply in thinking})
        if system_changed:
            self.context = self.context.with_system(step.system)
        if step.new_tools:
            self.context = self.context.with_tools((*self.context.tools, *step.new_tools))
        self._append(*step.arrives)

    def _append(self, *items: Item) -> None:
        self.audit.expect(items)
        self.context, self.sent = self.context.append(*items), self.sent.append(*items)

    def _ask_arm(self) -> tuple[int, bool]:
        """Gives the tokens that it newly dropped, and whether it changed anything."""
        offered = self.context
        before = self.size(offered)
        self.context, self.sent = self.chain.apply(offered, self.env)
        after = before if self.sent is offered else self.size(self.sent)
        # What a plain arm left out last time is offered again, but is not newly dropped.
        dropped = max(0, before - after - self._withheld)
        self._withheld = 0 if self.context is self.sent else self.size(self.context) - after
        self.audit.look(offered, self.sent, self.step.system)
        return dropped, self.sent != offered

    def _missing(self) -> list[Need]:
        def known(need: Need) -> bool:
            fresh, files = need.fresh, self.audit.files
            if any(files.knows(read, fresh.version) for read in reversed(need.reads)):
                return True
            return not fresh.recorded and self.audit.says(fresh.text)

        return [need for need in self.step.needs if not known(need)]

    def _findings(self) -> dict[str, Any]:
        step, audit = self.step, self.audit
        lost = [f"file {need.fresh.label}" for need in self._missing()]
        if not audit.holds_system(self.sent, step.system):
            lost.append("system prompt")
        for item in step.essentials:
            if isinstance(item, Command):
                lost += [] if audit.holds_part(item) else ["command output"]
            elif not audit.holds(item):
                lost.append("reminder" if isinstance(item, Reminder) else "user message")
        if forgotten := self._forgotten_before_compaction + audit.forgotten:
            self._forgotten[self.name] = forgotten
        else:
            self._forgotten.pop(self.name, None)
        recorded = vars(step.recorded) if step.recorded else {}
        return {
            "lost": tuple(dict.fromkeys(lost)),
            "forgotten": sum(list(self._forgotten.values())),
            "kept": audit.kept,
            "stale_copies": audit.files.stale_copies(step.versions),
            "ends_turn": step.ends_turn,
            "reads": step.reads,
            "repeat_reads": step.repeat_reads,
            **self.recall.fields(step.asks, audit),
            **{f"recorded_{name}": tokens for name, tokens in recorded.items()},
        }

    def _results(self, answer: Answer) -> list[Item]:
        results = self.step.results
        own = answer.reply.text if answer.reply and self.plan.settings.replies == "live" else ""
        if own and len(results) == 1 and isinstance(results[0], Reply):
            return [scripted(results[0].with_text(own))]
        return results

    def _compact(self, compaction: Compact) -> None:
        summary = compaction.summary
        asking = self.sent.append(Note(COMPACT_INSTRUCTION))
        self._call_aside("compact", asking, assistant_message([Reply(summary.text)]))
        recent = [item for item in self.context.items if item.step >= compaction.keep_from_step]
        self.context = self.sent = self.context.with_items([summary, *recent])
        # The user chose this loss. What the arm had forgotten before stays on its account.
        self._forgotten_before_compaction += self.audit.forgotten
        self.audit, self._withheld = Audit(), 0
        self.audit.expect(item for item in recent if item.intact)
        self.recall.summarised(summary.text, self.step.number - 1, real=not compaction.generated)

    def _probe(self) -> None:
        for fact, _ in self.step.asks:
            asking = self.sent.append(Note(f"{fact.question} {PROBE_INSTRUCTION}"))
            expected = assistant_message([Reply(fact.answer)])
            limit = self.allowance(expected) + PROBE_SPARE_TOKENS
            self._call_aside("probe", asking, expected, limit, judge=partial(score, fact))

    def _call(self, purpose: Purpose, output: Message, fields: dict[str, Any]) -> Answer:
        request = self._request(self.sent, self.allowance(output))
        fields = fields | self._place(self.name, purpose)
        if self._previous and (difference := first_difference(self._previous, request)):
            fields["break_section"] = difference.section
        answer = self._send(CallSpec(request, output, self.clock, fields))
        self._previous, self.last_call = request, self.clock
        if answer.status == "exhausted":
            raise TrialOver("exhausted", answer.error)
        return answer

    def _call_aside(
        self,
        purpose: Purpose,
        context: Context,
        output: Message,
        limit: int | None = None,
        judge: Callable[[Answer], dict[str, Any]] | None = None,
    ) -> Answer:
        """A call that the conversation does not continue from. It goes on if this does not fit."""
        self._side_calls += 1
        name = f"{self.name}/{purpose}-{self._side_calls}"
        request = self._request(context, limit or self.allowance(output))
        answer = self._send(
            CallSpec(request, output, self.clock, self._place(name, purpose), judge)
        )
        self.caller.encoder.forget(name)
        return answer

    def _request(self, context: Context, limit: int) -> Request:
        messages = self.renderer.messages(context)
        if self.chain.rewrites_messages and (fault := pairing_fault(messages)):
            raise self.chain.failure(f"produced {fault}", self.env)
        return self.caller.dialect.request(messages, self.renderer.tools(context), limit)

    def _place(self, name: str, purpose: Purpose) -> dict[str, Any]:
        step = self.step
        return {"conversation": name, "turn": step.turn, "step": step.number, "purpose": purpose}

    def _send(self, order: CallSpec) -> Answer:
        answer = self.caller.call(order)
        self.clock += CALL_SECONDS
        if answer.status == "error":
            self.summariser_failed |= order.fields["purpose"] == "summary"
            refusal = self.caller.resources.budget.refusal
            raise TrialOver("budget", refusal) if refusal else TrialOver("error", answer.error)
        return answer


def _refetched(missing: list[Need], step: ScriptStep) -> list[FileRead]:
    batch = f"{step.number}r"
    fetch = partial(replace, batch=batch, turn=step.turn, step=step.number, refetched=True)
    return [scripted(fetch(need.fresh, id=f"call_{batch}_{n}")) for n, need in enumerate(missing)]


def _unreasoned(reply: Reply) -> Reply:
    bare = replace(reply, reasoning="")
    return scripted(bare) if reply.intact else bare
