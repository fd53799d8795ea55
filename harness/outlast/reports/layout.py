"""What a report of one run holds, and in which order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from outlast.analysis.run_analysis import ArmComparison, RunAnalysis
from outlast.display.document import Block, Heading, Lines, Table
from outlast.display.figures import whole
from outlast.reports.caveats import caveats
from outlast.reports.live import prediction_tables, stall_tables
from outlast.reports.ratios import times
from outlast.reports.summary import detail_table, has_notable_details, provider_table, summary_table
from outlast.reports.turns import turn_table
from outlast.reports.verdict import overall_lines, verdict_lines, winner_in_brief

_REPLAY_CAVEAT = (
    "A replay holds the agent's actions fixed: it says nothing of whether the task would succeed."
)
_MOST_SCENARIOS = 6


@dataclass(frozen=True)
class Layout:
    analysis: RunAnalysis
    per_turn: bool
    brief: bool
    """For a terminal: leave out what the reader has not asked for and need not see."""

    def blocks(self) -> list[Block]:
        return [*self.figures(), Lines(self.caveats()), Lines(self.verdict())]

    def figures(self) -> Iterator[Block]:
        """A note under a table is given once."""
        noted: set[str] = set()
        for block in self._sections():
            if isinstance(block, Table):
                block = replace(block, notes=[note for note in block.notes if note not in noted])
                noted.update(block.notes)
            yield block

    def _sections(self) -> Iterator[Block]:
        analysis = self.analysis
        scenarios = _by_scenario(analysis.comparisons)
        totals_only = self.brief and analysis.same_arms and len(scenarios) > _MOST_SCENARIOS
        if not totals_only:
            for comparisons in scenarios:
                yield from self._side_by_side(comparisons)
        if analysis.totals:
            yield from self._side_by_side(analysis.totals)
            yield from filter(None, map(self._scenario_table, analysis.totals))
        if analysis.run.manifest.live:
            yield from prediction_tables(analysis, most_misses=5 if self.brief else 100)
        yield from stall_tables(analysis)

    def caveats(self) -> list[str]:
        imported = any(info.imported for info in self.analysis.run.manifest.scenarios.values())
        return caveats(self.analysis.comparisons) + [_REPLAY_CAVEAT] * imported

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
            name += f" on {first.provider}"
            if (model := self.analysis.provider(first.provider).model) and model != first.provider:
                facts.insert(0, model)
            if first.limit:
                facts.append(f"{whole(first.limit)}-token limit")
        if repeats > 1:
            facts.append(f"mean of {repeats} repeats")
        return f"{name} ({', '.join(facts)})"

    def _deciding(self) -> list[ArmComparison]:
        """Totals decide, unless they leave some arms out."""
        analysis = self.analysis
        return analysis.totals if analysis.totals and analysis.same_arms else analysis.comparisons

    def _side_by_side(self, comparisons: Sequence[ArmComparison]) -> Iterator[Block]:
        """One scenario, or the totals, on each provider."""
        if len(comparisons) == 1 or not self.brief:
            for compared in comparisons:
                yield Heading(self.title([compared]))
                if self.per_turn and compared.scenario:
                    yield turn_table(self.analysis, compared)
                yield summary_table(compared)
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
        differing = [c for c in own if c.verdict.cheapest and winner not in c.verdict.cheapest]
        if not (winner and differing and self.analysis.same_arms):
            return None
        rows = [
            [
                str(compared.scenario),
                winner_in_brief(compared),
                times(compared.to_baseline[str(compared.verdict.winner)].ratio),
                times(compared.to_baseline[winner].ratio),
            ]
            for compared in differing
        ]
        return Table(
            ["scenario", "winner there", f"its ratio to\n{total.baseline}", f"ratio of\n{winner}"],
            rows,
            2,
            f"On {total.provider}, the winner differs in {len(rows)} of {len(own)} scenarios:",
        )


def _by_scenario(comparisons: Sequence[ArmComparison]) -> list[list[ArmComparison]]:
    groups: dict[str | None, list[ArmComparison]] = {}
    for compared in comparisons:
        groups.setdefault(compared.scenario, []).append(compared)
    return list(groups.values())
