"""One conversation of a trial: ask the arm, fetch what it dropped, call, record."""

from dataclasses import replace
from math import inf

from outlast.bench.analysis.eligibility import is_yardstick
from outlast.bench.audit.audit import Audit
from outlast.bench.audit.losses import LossTracker
from outlast.bench.audit.recall import PROBE_INSTRUCTION, PROBE_SPARE_TOKENS
from outlast.bench.audit.refetch import asking_for, refetched, unknown_files, unmet_uses
from outlast.bench.context.context import Context
from outlast.bench.context.items import Item, Note, Reply, scripted
from outlast.bench.context.render import assistant_message
from outlast.bench.ledger.records import CallRecord
from outlast.bench.plugins.chain import Chain
from outlast.bench.runner.caller import Caller
from outlast.bench.runner.channel import ArmEnv, Channel
from outlast.bench.scenario.steps import ScriptedCompaction, ScriptStep
from outlast.llm.endpoints.base import Answer

COMPACT_INSTRUCTION = "Summarise this conversation, so that work can go on from the summary."
_PING_AT = 0.9  # of the cache's lifetime
_NEARLY, _FAR_BELOW = 0.95, 1 / 3  # of the size at which a log compacted


class Conversation:
    def __init__(self, name: str, caller: Caller, forgotten: dict[str, int]) -> None:
        self.plan, self.chain = caller.plan, Chain(caller.plan.arm)
        self.channel = Channel(name, caller, checks_pairs=self.chain.rewrites_messages)
        self.env, self.audit = ArmEnv(self.channel), Audit()
        self._losses = LossTracker(self.channel.counter.text)
        self.context = Context(inline=self.plan.workload.scenario.tool_style == "inline")
        """What is carried forward. Under a plain arm that is the whole history."""
        self.sent = self._last_prompt = self.context
        self._answered = 0.0
        self._withheld = 0
        self._forgotten = forgotten
        self._forgotten_before_compaction = 0
        self._put_off: ScriptedCompaction | None = None
        self._has_changed = False

    @property
    def step(self) -> ScriptStep:
        return self.channel.step

    def play(self, step: ScriptStep, now: float) -> None:
        channel = self.channel
        channel.clock = now
        self._prepare(step)
        dropped, changed = self._ask_arm()
        pasted = 0
        unmet = unmet_uses(step, self.audit)
        if reads := refetched(unknown_files(step, self.audit), unmet, step):
            if self.context.inline:
                pasted = len(reads)
            else:
                draft = channel.draft("reread")
                draft.dropped_tokens, draft.rereads = dropped, len(reads)
                asking = asking_for(reads, self.plan.workload.refetch_tokens)
                channel.call(self.sent, asking, draft)
                dropped = 0
            self._append(*reads)
            dropped_again, changed_again = self._ask_arm()
            dropped, changed = dropped + dropped_again, changed or changed_again
        draft = self._audited()
        draft.dropped_tokens, draft.changed, draft.rereads = dropped, changed, pasted
        draft.missing = bool(unmet) if self.plan.workload.has_uses else None
        answer = channel.call(self.sent, step.output, draft)
        self._last_prompt, self._answered = self.sent, channel.clock
        if self.plan.settings.probe:
            self._probe()
        self._append(*self._results(answer))

    @property
    def next_ping(self) -> float:
        """When the arm wants its cache refreshed, on the trial's clock."""
        channel = self.channel
        if not self.sent.keep_warm or channel.last_call is None:
            return inf
        due = channel.last_call + _PING_AT * (channel.line.provider.cache.ttl or inf)
        return due if due <= self._answered + self.sent.keep_warm else inf

    def ping(self, now: float) -> None:
        self.channel.clock = now
        self.channel.call_aside("ping", self._last_prompt, "", 1)
        self.channel.last_call = self.channel.clock

    def _prepare(self, step: ScriptStep) -> None:
        before, self.channel.step = self.step, step
        if step.restart:
            self.chain = Chain(self.plan.arm)
        for compaction in step.compactions or filter(None, [self._put_off]):
            self._put_off = compaction if self._has_made_room(compaction, before.scale) else None
            if not self._put_off:
                self._compact(compaction)
        if step.drops_reasoning:
            thinking = [reply for reply in self.context.of(Reply) if reply.reasoning]
            self.context = self.context.swap({reply: _unreasoned(reply) for reply in thinking})
        if step.system != before.system:
            self.context = self.context.with_system(step.system)
        if step.new_tools:
            self.context = self.context.with_tools((*self.context.tools, *step.new_tools))
        self._losses.expect(step)
        self._append(*step.arrives)

    def _append(self, *items: Item) -> None:
        self.audit.expect(items)
        carried = self.context.append(*items)
        self.sent = carried if self.sent is self.context else self.sent.append(*items)
        self.context = carried

    def _ask_arm(self) -> tuple[int, bool]:
        """Gives the tokens that it newly dropped, and whether it changed anything."""
        offered = self.context
        before = self.channel.size(offered)
        needed = self.env.tokens(offered) + self.env.reply_tokens
        self.context, self.sent = self.chain.apply(offered, self.env)
        self.channel.lifetime = self.sent.cache_lifetime
        after = before if self.sent is offered else self.channel.size(self.sent)
        # What a plain arm left out last time is offered again, but is not newly dropped.
        dropped = max(0, before - after - self._withheld)
        self._withheld = 0 if self.context is self.sent else self.channel.size(self.context) - after
        self.audit.look(offered, self.sent, self.step.system)
        self._losses.note_dropped(self.audit, self.sent, needed / self.env.limit)
        changed = self.sent is not offered and self.sent != offered
        self._has_changed |= changed
        return dropped, changed

    def _audited(self) -> CallRecord:
        step, audit = self.step, self.audit
        if forgotten := self._forgotten_before_compaction + audit.forgotten:
            self._forgotten[self.channel.name] = forgotten
        else:
            self._forgotten.pop(self.channel.name, None)
        line, losses = self.channel.draft("step"), self._losses
        line.lost, line.dropped = losses.lost(step, audit, self.sent), losses.dropped
        line.dropped_replies_early = losses.dropped_replies_early
        line.forgotten, line.kept = sum(list(self._forgotten.values())), audit.kept
        line.stale_copies = audit.files.stale_copies(step.versions)
        line.ends_turn, line.miss_from_log = step.ends_turn, step.misses
        line.reads, line.repeat_reads = step.reads, step.repeat_reads
        line.facts_asked = len(step.asks)
        line.facts_held, line.facts_unknown = self.channel.recall.count(step.asks, audit)
        if recorded := step.recorded:
            line.recorded_prompt_tokens = recorded.prompt_tokens
            line.recorded_cached_tokens = recorded.cached_tokens
            line.recorded_cache_write_tokens = recorded.cache_write_tokens
            line.recorded_output_tokens = recorded.output_tokens
            line.recorded_input_cost, line.recorded_cost = recorded.input_cost, recorded.cost
        return line

    def _results(self, answer: Answer) -> list[Item]:
        results = self.step.results
        own = answer.reply.text if answer.reply and self.plan.settings.replies == "live" else ""
        if own and len(results) == 1 and isinstance(results[0], Reply):
            return [scripted(results[0].with_text(own))]
        return results

    def _has_made_room(self, compaction: ScriptedCompaction, scale: float) -> bool:
        """An arm that only trims has it as scripted, or it would pay for not forgetting."""
        if not (compaction.at_tokens and self._has_changed) or is_yardstick(self.plan.arm.name):
            return False
        has_compacted = self.audit.forgotten or self.channel.has_summarised or self._put_off
        share = self.channel.size(self._last_prompt) * scale / compaction.at_tokens
        return share < (_NEARLY if has_compacted else _FAR_BELOW)

    def _compact(self, compaction: ScriptedCompaction) -> None:
        summary = compaction.summary
        if not compaction.inherited:
            asking = self.sent.append(Note(COMPACT_INSTRUCTION))
            self.channel.call_aside("compact", asking, summary.text)
        recent = [item for item in self.context.items if item.step >= compaction.keep_from_step]
        self.context = self.sent = self.context.with_items([summary, *recent])
        # The user chose this loss. What the arm had forgotten before stays on its account.
        self._forgotten_before_compaction += self.audit.forgotten
        self.audit, self._withheld = Audit(), 0
        self.audit.expect(item for item in recent if item.intact)
        real = not compaction.generated
        self.channel.recall.summarised(summary.text, self.step.number - 1, real=real)

    def _probe(self) -> None:
        for fact, _ in self.step.asks:
            asking = self.sent.append(Note(f"{fact.question} {PROBE_INSTRUCTION}"))
            size = self.channel.allowance(assistant_message([Reply(fact.answer)]))
            self.channel.call_aside("probe", asking, fact.answer, size + PROBE_SPARE_TOKENS, fact)


def _unreasoned(reply: Reply) -> Reply:
    bare = replace(reply, reasoning="")
    return scripted(bare) if reply.intact else bare
