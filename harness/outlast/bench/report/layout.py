"""Chooses the sections of one run's report, and puts them in order.

The tables come first: those of each scenario, the totals over scenarios, and then cache misses and
stalls. The caveats and the verdict follow them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from outlast.bench.analysis.arm_totals import ArmTotals
from outlast.bench.analysis.run_analysis import PREFIX, ArmComparison, RunAnalysis
from outlast.bench.ledger.records import OWN, UNPRICED
from outlast.bench.report.arm_tables import (
    detail_table,
    has_notable_details,
    provider_table,
    summary_table,
)
from outlast.bench.report.caveats import caveats
from outlast.bench.report.columns import noted_once
from outlast.bench.report.misses_and_stalls import prediction_tables, stall_tables
from outlast.bench.report.population import population_tables
from outlast.bench.report.ratios import format_ratio
from outlast.bench.report.spot_check import spot_check_blocks
from outlast.bench.report.turns import turn_table
from outlast.bench.report.verdict import overall_lines, verdict_lines
from outlast.io.write.document import Block, Heading, Lines, Table
from outlast.io.write.formatting import listed, whole

_REPLAY_CAVEAT = (
    "A replay holds the agent's actions fixed: it says nothing of whether the task would succeed."
)
# With more scenarios or imported logs than these, a brief report shows only their totals.
_MAX_BRIEF_SCENARIOS = 6
_MAX_BRIEF_LOGS = 1
# These limit the rows of the tables of exceptions and of cache misses.
_MAX_BRIEF_EXCEPTIONS = 8
_MAX_BRIEF_MISSES = 5
_MAX_MISSES = 100
_MAX_MAIN_TABLES = 6
# A title names no model if there are more than this.
_MAX_MODELS_IN_TITLE = 3


@dataclass(frozen=True)
class ReportLayout:
    """The report of one run, as blocks that any output format can lay out."""

    analysis: RunAnalysis
    per_turn: bool
    brief: bool
    """Whether to leave out the details that the reader did not ask for, as a terminal does."""

    def blocks(self) -> list[Block]:
        """Return the whole report: its tables, its caveats and its verdict."""
        return [*self.tables(), Lines(self.caveats()), Lines(self.verdict())]

    def tables(self) -> Iterator[Block]:
        """Return the tables under their headings, with each note given only once."""
        return noted_once(self._sections())

    def main_and_other_tables(self) -> tuple[list[Block], list[Block]]:
        """Return the tables on which the verdict rests, and then the others, as a page has them."""
        main: list[Block] = []
        for compared in self._deciding_comparisons()[:_MAX_MAIN_TABLES]:
            main += [Heading(self.title([compared])), summary_table(compared)]
        others = [
            block for block in self._sections() if not (isinstance(block, Table) and block in main)
        ]
        blocks = list(noted_once([*main, *others]))
        return blocks[: len(main)], blocks[len(main) :]

    def caveats(self) -> list[str]:
        """Return the warnings about the run as a whole."""
        comparisons = self.analysis.comparisons
        lines = caveats(comparisons)
        unpriced = [
            str(compared.scenario) for compared in comparisons if compared.provider == UNPRICED
        ]
        if unpriced:
            left_out = f"Left out of the total, as a model has no price: {listed(unpriced)}"
            lines.append(f"{left_out}. Run again with --prices FILE.")
        if self._has_logs:
            lines.append(_REPLAY_CAVEAT)
        return lines

    def verdict(self) -> list[str]:
        """Return the lines of the verdict on the run as a whole."""
        deciding = self._deciding_comparisons()
        if len(deciding) == 1:
            return verdict_lines(deciding[0])
        if not deciding:
            return ["Verdict: none, as this run has no trials."]
        providers = {total.provider for total in self._complete_totals()}
        totalled = [each for each in self.analysis.comparisons if each.provider in providers]
        return overall_lines(deciding, totalled)

    def title(self, comparisons: Sequence[ArmComparison]) -> str:
        """Return the heading for one scenario, or for the totals, on one provider or several."""
        first = comparisons[0]
        pairings = first.arms[first.baseline]
        scenarios = len({pairing.scenario for pairing in pairings})
        repeats = len({pairing.repeat for pairing in pairings})
        name = first.scenario or f"Totals over {scenarios} scenarios"
        if first.scenario is None and not self.analysis.same_arms:
            name += ", of the arms that played them all,"
        facts = ["live" if self.analysis.run.manifest.live else "simulated"]
        if len(comparisons) > 1:
            name += f" on {len(comparisons)} providers"
        else:
            uses_logged_models = first.provider in (OWN, UNPRICED)
            name += " on the logs' own models" if uses_logged_models else f" on {first.provider}"
            models = self._model_names(first)
            if set(models) - {first.provider} and len(models) <= _MAX_MODELS_IN_TITLE:
                facts.insert(0, listed(models))
            if first.limit:
                facts.append(f"{whole(first.limit)}-token limit")
        if repeats > 1:
            facts.append(f"mean of {repeats} repeats")
        return f"{name} ({', '.join(facts)})"

    def _model_names(self, compared: ArmComparison) -> list[str]:
        names = (
            profile.model
            for pairing in compared.arms[compared.baseline]
            for profile in self.analysis.models(pairing.scenario, pairing.provider)
            if profile.model
        )
        return list(dict.fromkeys(names))

    def _model_notes(self, comparisons: Sequence[ArmComparison]) -> list[str]:
        """Return a note that names each provider's model, since the costs are those of a model."""
        models = [
            f"{listed(names, _MAX_MODELS_IN_TITLE)} on {compared.provider}"
            for compared in comparisons
            if (names := self._model_names(compared))
        ]
        return [f"Models: {'; '.join(models)}."] if models else []

    def _sections(self) -> Iterator[Block]:
        analysis = self.analysis
        scenarios = _group_by_scenario(analysis.comparisons)
        complete_totals = self._complete_totals()
        max_scenarios = _MAX_BRIEF_LOGS if self._has_logs else _MAX_BRIEF_SCENARIOS
        totals_only = self.brief and complete_totals and len(scenarios) > max_scenarios
        if not totals_only:
            for comparisons in scenarios:
                yield from self._section(comparisons)
        if complete_totals:
            yield from self._section(complete_totals)
        else:
            for total in analysis.totals:
                yield from self._section([total])
        for total in complete_totals or analysis.totals:
            if exceptions := self._exceptions_table(total):
                yield exceptions
        if analysis.run.manifest.live:
            yield from prediction_tables(analysis, _MAX_BRIEF_MISSES if self.brief else _MAX_MISSES)
        yield from stall_tables(analysis)
        yield from spot_check_blocks(analysis, self._deciding_comparisons())

    @property
    def _has_logs(self) -> bool:
        """Whether any scenario was imported from an agent's log."""
        return any(info.imported for info in self.analysis.run.manifest.scenarios.values())

    @property
    def _hides_unchanged_arms(self) -> bool:
        """Whether arms that changed nothing get no row, since the row of `prefix` is theirs too."""
        comparisons = self.analysis.comparisons
        one_table_per_scenario = len(_group_by_scenario(comparisons)) == len(comparisons)
        has_prefix = all(compared.baseline in PREFIX for compared in comparisons)
        return self.brief and self._has_logs and one_table_per_scenario and has_prefix

    def _deciding_comparisons(self) -> list[ArmComparison]:
        """Return what the verdict rests on: the totals if they are complete, else each scenario."""
        return self._complete_totals() or self.analysis.comparisons

    def _complete_totals(self) -> list[ArmComparison]:
        """Return each provider's totals if all cover every arm and priced scenario, else none."""
        analysis = self.analysis
        if not analysis.same_arms:
            return []
        totals = [total for total in analysis.totals if total.provider != UNPRICED]
        priced_scenarios = {
            compared.scenario for compared in analysis.comparisons if compared.provider != UNPRICED
        }
        for total in totals:
            if {pairing.scenario for pairing in total.arms[total.baseline]} != priced_scenarios:
                return []
        return totals

    def _section(self, comparisons: Sequence[ArmComparison]) -> Iterator[Block]:
        """Yield the section for one scenario, or for the totals, on each of its providers."""
        if len(comparisons) == 1 or not self.brief:
            for compared in comparisons:
                yield Heading(self.title([compared]))
                if self.per_turn and compared.scenario:
                    yield turn_table(self.analysis, compared)
                yield summary_table(compared, hide_unchanged=self._hides_unchanged_arms)
                if not self.brief or has_notable_details(compared):
                    yield detail_table(compared)
                yield from population_tables(self.analysis, [compared])
                deciding = self._deciding_comparisons()
                if len(deciding) > 1 or deciding[0] is not compared:
                    yield Lines(verdict_lines(compared))
        if len(comparisons) > 1:
            yield Heading(self.title(comparisons))
            table = provider_table(comparisons)
            yield replace(table, notes=[*table.notes, *self._model_notes(comparisons)])
            if self.brief:
                yield from population_tables(self.analysis, comparisons)

    def _exceptions_table(self, total: ArmComparison) -> Table | None:
        """Return a table of the scenarios that the overall winner loses, if there are any."""
        winner = total.verdict.winner
        if not (winner and self.analysis.same_arms):
            return None
        scenarios = [
            compared
            for compared in self.analysis.comparisons
            if compared.provider == total.provider
        ]
        exceptions = [compared for compared in scenarios if _is_beaten(ArmTotals(compared, winner))]
        if not exceptions:
            return None
        shown = exceptions
        if self.brief:
            costliest_first = sorted(
                exceptions, key=lambda compared: -(ArmTotals(compared, winner).total("cost") or 0)
            )
            shown = costliest_first[:_MAX_BRIEF_EXCEPTIONS]
        rows = [
            [
                str(compared.scenario),
                str(compared.verdict.winner),
                format_ratio(compared.to_baseline[str(compared.verdict.winner)].ratio),
                format_ratio(compared.to_baseline[winner].ratio),
            ]
            for compared in shown
        ]
        which = f"; the {len(shown)} most expensive" if len(shown) < len(exceptions) else ""
        opening = f"On {total.provider}, the" if len(self._complete_totals()) != 1 else "The"
        how_often = f"{len(exceptions)} of {len(scenarios)} scenarios"
        return Table(
            ["scenario", "winner there", f"its ratio to\n{total.baseline}", f"ratio of\n{winner}"],
            rows,
            labels=2,
            caption=f"{opening} winner differs in {how_often}{which}:",
        )


def _is_beaten(arm: ArmTotals) -> bool:
    """Return whether another arm wins outright. An arm that finishes and ties is not beaten."""
    verdict = arm.compared.verdict
    if verdict.winner is None or arm.arm in verdict.cheapest:
        return False
    ratio = arm.versus(ArmTotals(arm.compared, verdict.winner))
    return not (ratio and ratio.tie and arm.finished)


def _group_by_scenario(comparisons: Sequence[ArmComparison]) -> list[list[ArmComparison]]:
    groups: dict[str | None, list[ArmComparison]] = {}
    for compared in comparisons:
        groups.setdefault(compared.scenario, []).append(compared)
    return list(groups.values())
