"""What a report of one run holds, and in which order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from outlast.analysis.study import Contest, Study
from outlast.reports.document import Block, Heading, Lines, Table
from outlast.reports.figures import times, whole
from outlast.reports.flags import flags
from outlast.reports.live import prediction_tables, stall_tables
from outlast.reports.summary import detail_table, has_notable_details, provider_table, summary_table
from outlast.reports.turns import turn_table
from outlast.reports.verdict import overall_lines, verdict_lines, winner_in_brief

_REPLAY_CAVEAT = (
    "A replay holds the agent's actions fixed: it says nothing of whether the task would succeed."
)
_MOST_SCENARIOS = 6


@dataclass(frozen=True)
class Layout:
    study: Study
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
        study = self.study
        scenarios = _by_scenario(study.contests)
        totals_only = self.brief and study.same_arms and len(scenarios) > _MOST_SCENARIOS
        if not totals_only:
            for contests in scenarios:
                yield from self._side_by_side(contests)
        if study.totals:
            yield from self._side_by_side(study.totals)
            yield from (table for total in study.totals if (table := self._scenario_table(total)))
        if study.run.manifest.live:
            yield from prediction_tables(study, most_misses=5 if self.brief else 100)
        yield from stall_tables(study)

    def caveats(self) -> list[str]:
        imported = any(info.imported for info in self.study.run.manifest.scenarios.values())
        return flags(self.study.contests) + [_REPLAY_CAVEAT] * imported

    def verdict(self) -> list[str]:
        """The answer to the run as a whole."""
        deciding = self._deciding()
        if len(deciding) == 1:
            return verdict_lines(deciding[0])
        if not deciding:
            return ["Verdict: none, as this run has no trials."]
        return overall_lines(deciding)

    def title(self, contests: Sequence[Contest]) -> str:
        manifest, first = self.study.run.manifest, contests[0]
        cases = first.arms[first.baseline]
        scenarios = len({case.scenario for case in cases})
        repeats = len({case.repeat for case in cases})
        name = first.scenario or f"Totals over {scenarios} scenarios"
        if first.scenario is None and not self.study.same_arms:
            name += ", of the arms that played them all,"
        facts = ["live" if manifest.live else "simulated"]
        if len(contests) > 1:
            name += f" on {len(contests)} providers"
        else:
            name += f" on {first.provider}"
            if (model := self.study.provider(first.provider).model) and model != first.provider:
                facts.insert(0, model)
            if first.limit:
                facts.append(f"{whole(first.limit)}-token limit")
        if repeats > 1:
            facts.append(f"mean of {repeats} repeats")
        return f"{name} ({', '.join(facts)})"

    def _deciding(self) -> list[Contest]:
        """Totals decide, unless they leave some arms out."""
        study = self.study
        return study.totals if study.totals and study.same_arms else study.contests

    def _side_by_side(self, contests: Sequence[Contest]) -> Iterator[Block]:
        """One scenario, or the totals, on each provider."""
        if len(contests) == 1 or not self.brief:
            for contest in contests:
                yield Heading(self.title([contest]))
                if self.per_turn and contest.scenario:
                    yield turn_table(self.study, contest)
                yield summary_table(contest)
                if not self.brief or has_notable_details(contest):
                    yield detail_table(contest)
                deciding = self._deciding()
                if len(deciding) > 1 or deciding[0] is not contest:
                    yield Lines(verdict_lines(contest))
        if len(contests) > 1:
            yield Heading(self.title(contests))
            yield provider_table(contests)

    def _scenario_table(self, total: Contest) -> Table | None:
        """The scenarios that the overall winner does not win."""
        winner = total.verdict.winner
        own = [contest for contest in self.study.contests if contest.provider == total.provider]
        differing = [c for c in own if c.verdict.cheapest and winner not in c.verdict.cheapest]
        if not (winner and differing and self.study.same_arms):
            return None
        rows = [
            [
                str(contest.scenario),
                winner_in_brief(contest),
                times(contest.comparisons[str(contest.verdict.winner)].ratio),
                times(contest.comparisons[winner].ratio),
            ]
            for contest in differing
        ]
        return Table(
            ["scenario", "winner there", f"its ratio to\n{total.baseline}", f"ratio of\n{winner}"],
            rows,
            2,
            f"On {total.provider}, the winner differs in {len(rows)} of {len(own)} scenarios:",
        )


def _by_scenario(contests: Sequence[Contest]) -> list[list[Contest]]:
    groups: dict[str | None, list[Contest]] = {}
    for contest in contests:
        groups.setdefault(contest.scenario, []).append(contest)
    return list(groups.values())
