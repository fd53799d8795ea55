"""What a report of one run holds, and in which order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from outlast.bench.analysis.arm_totals import ArmTotals
from outlast.bench.analysis.run_analysis import PREFIX, ArmComparison, RunAnalysis
from outlast.bench.ledger.records import OWN, UNPRICED
from outlast.bench.report.caveats import caveats
from outlast.bench.report.columns import noted_once, times
from outlast.bench.report.live import prediction_tables, stall_tables
from outlast.bench.report.summary import (
    detail_table,
    has_notable_details,
    provider_table,
    summary_table,
)
from outlast.bench.report.turns import turn_table
from outlast.bench.report.verdict import overall_lines, verdict_lines
from outlast.io.write.document import Block, Heading, Lines, Table
from outlast.io.write.figures import listed, whole

_REPLAY_CAVEAT = (
    "A replay holds the agent's actions fixed: it says nothing of whether the task would succeed."
)
_MOST_SCENARIOS, _MOST_LOGS, _MOST_MODELS, _MOST_DIFFERING = 6, 1, 3, 8


@dataclass(frozen=True)
class ReportLayout:
    analysis: RunAnalysis
    per_turn: bool
    brief: bool
    """For a terminal: leave out what the reader has not asked for and need not see."""

    def blocks(self) -> list[Block]:
        return [*self.figures(), Lines(self.caveats()), Lines(self.verdict())]

    def figures(self) -> Iterator[Block]:
        return noted_once(self._sections())

    def _sections(self) -> Iterator[Block]:
        analysis = self.analysis
        scenarios = _by_scenario(analysis.comparisons)
        totals, most = self._totals(), _MOST_LOGS if self._has_logs else _MOST_SCENARIOS
        totals_only = self.brief and totals and len(scenarios) > most
        if not totals_only:
            for comparisons in scenarios:
                yield from self._side_by_side(comparisons)
        if shown := totals or analysis.totals:
            for together in [shown] if totals else [[total] for total in shown]:
                yield from self._side_by_side(together)
            yield from filter(None, map(self._scenario_table, shown))
        if analysis.run.manifest.live:
            yield from prediction_tables(analysis, most_misses=5 if self.brief else 100)
        yield from stall_tables(analysis)

    def caveats(self) -> list[str]:
        analysis = self.analysis
        lines = caveats(analysis.comparisons, folded=self._folds)
        unpriced = [str(c.scenario) for c in analysis.comparisons if c.provider == UNPRICED]
        if unpriced:
            left_out = f"Left out of the total, as a model has no price: {listed(unpriced)}"
            lines.append(f"{left_out}. Run again with --prices FILE.")
        return lines + [_REPLAY_CAVEAT] * self._has_logs

    @property
    def _has_logs(self) -> bool:
        return any(info.imported for info in self.analysis.run.manifest.scenarios.values())

    @property
    def _folds(self) -> bool:
        """Only where the row of `prefix` stands for them."""
        comparisons = self.analysis.comparisons
        is_one_table = len({each.scenario for each in comparisons}) == len(comparisons)
        has_prefix = all(each.baseline in PREFIX for each in comparisons)
        return self.brief and self._has_logs and is_one_table and has_prefix

    def verdict(self) -> list[str]:
        """The answer to the run as a whole."""
        deciding = self._deciding()
        if len(deciding) == 1:
            return verdict_lines(deciding[0])
        if not deciding:
            return ["Verdict: none, as this run has no trials."]
        return overall_lines(deciding)

    def title(self, comparisons: Sequence[ArmComparison]) -> str:
        manifest, first = self.analysis.run.manifest, comparisons[0]
        cases = first.arms[first.baseline]
        scenarios = len({case.scenario for case in cases})
        repeats = len({case.repeat for case in cases})
        name = first.scenario or f"Totals over {scenarios} scenarios"
        if first.scenario is None and not self.analysis.same_arms:
            name += ", of the arms that played them all,"
        facts = ["live" if manifest.live else "simulated"]
        if len(comparisons) > 1:
            name += f" on {len(comparisons)} providers"
        else:
            name += (
                " on the logs' own models"
                if first.provider in (OWN, UNPRICED)
                else f" on {first.provider}"
            )
            answering = (self.analysis.models(case.scenario, case.provider) for case in cases)
            models = {each.model: None for own in answering for each in own if each.model}
            if models.keys() - {first.provider} and len(models) <= _MOST_MODELS:
                facts.insert(0, listed([*models]))
            if first.limit:
                facts.append(f"{whole(first.limit)}-token limit")
        if repeats > 1:
            facts.append(f"mean of {repeats} repeats")
        return f"{name} ({', '.join(facts)})"

    def _deciding(self) -> list[ArmComparison]:
        """Totals decide, unless they leave some arms out."""
        return self._totals() or self.analysis.comparisons

    def _totals(self) -> list[ArmComparison]:
        """Those that stand for all of the run, but for logs with no price."""
        analysis = self.analysis
        totals = [total for total in analysis.totals if total.provider != UNPRICED]
        played = {each.scenario for each in analysis.comparisons if each.provider != UNPRICED}
        covered = ({case.scenario for case in total.arms[total.baseline]} for total in totals)
        return totals if analysis.same_arms and all(each == played for each in covered) else []

    def _side_by_side(self, comparisons: Sequence[ArmComparison]) -> Iterator[Block]:
        """One scenario, or the totals, on each provider."""
        if len(comparisons) == 1 or not self.brief:
            for compared in comparisons:
                yield Heading(self.title([compared]))
                if self.per_turn and compared.scenario:
                    yield turn_table(self.analysis, compared)
                yield summary_table(compared, fold=self._folds)
                if not self.brief or has_notable_details(compared):
                    yield detail_table(compared)
                deciding = self._deciding()
                if len(deciding) > 1 or deciding[0] is not compared:
                    yield Lines(verdict_lines(compared))
        if len(comparisons) > 1:
            yield Heading(self.title(comparisons))
            yield provider_table(comparisons)

    def _scenario_table(self, total: ArmComparison) -> Table | None:
        """The scenarios that the overall winner does not win."""
        winner = total.verdict.winner
        own = [each for each in self.analysis.comparisons if each.provider == total.provider]
        if not (winner and self.analysis.same_arms):
            return None
        if not (differing := [each for each in own if _is_beaten(ArmTotals(each, winner))]):
            return None
        dearest_first = sorted(differing, key=lambda c: -(ArmTotals(c, winner).total("cost") or 0))
        rows = [
            [
                str(compared.scenario),
                str(compared.verdict.winner),
                times(compared.to_baseline[str(compared.verdict.winner)].ratio),
                times(compared.to_baseline[winner].ratio),
            ]
            for compared in (dearest_first[:_MOST_DIFFERING] if self.brief else differing)
        ]
        some = f"; the {len(rows)} dearest" if len(rows) < len(differing) else ""
        where = f"On {total.provider}, the" if len(self._totals()) != 1 else "The"
        return Table(
            ["scenario", "winner there", f"its ratio to\n{total.baseline}", f"ratio of\n{winner}"],
            rows,
            2,
            f"{where} winner differs in {len(differing)} of {len(own)} scenarios{some}:",
        )


def _is_beaten(arm: ArmTotals) -> bool:
    """Not by one that merely costs the same."""
    verdict = arm.compared.verdict
    if verdict.winner is None or arm.arm in verdict.cheapest:
        return False
    ratio = arm.versus(ArmTotals(arm.compared, verdict.winner))
    return not (ratio and ratio.tie and arm.finished)


def _by_scenario(comparisons: Sequence[ArmComparison]) -> list[list[ArmComparison]]:
    groups: dict[str | None, list[ArmComparison]] = {}
    for compared in comparisons:
        groups.setdefault(compared.scenario, []).append(compared)
    return list(groups.values())
