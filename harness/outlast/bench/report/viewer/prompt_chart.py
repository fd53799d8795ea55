"""Builds the charts of what filled each arm's prompt, call by call, against the limit."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from outlast.bench.analysis.run_analysis import ArmComparison, RunAnalysis
from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.prompt_layout import ContentKind
from outlast.bench.report.viewer.prompts import (
    PromptCall,
    PromptColumn,
    prompt_calls,
    prompt_columns,
)
from outlast.io.write.charts import COUNT_TICKS, TOKEN_TICKS, Spec, limit_layers, number, styled
from outlast.io.write.terminal import printable

KINDS: dict[ContentKind, tuple[str, str]] = {
    "system": ("system prompt", "#4d5560"),
    "tools": ("tools", "#b4bcc6"),
    "summaries": ("summaries", "#d55e00"),
    "user": ("user messages", "#f0e442"),
    "replies": ("replies", "#0072b2"),
    "reasoning": ("reasoning", "#cc79a7"),
    "file_reads": ("file reads", "#8fcdf2"),
    "tool_output": ("tool output", "#009e73"),
}
"""Each kind's name and colour, from the bottom up. The hues are Okabe and Ito's."""
EVENTS = {
    "break": ("triangle-down", "#c1121f"),
    "compaction": ("diamond", "#1b1f24"),
    "expiry": ("circle", "#e69f00"),
}
"""Each event's shape and colour. Each also has a row of its own above the chart."""

# A limit more than this many times the largest prompt would flatten the picture.
_FAR_LIMIT = 3
_MAX_MARKS = 120
_MARK_ROW_HEIGHT = 9


class ArmPicture(NamedTuple):
    """The first repeat of one arm, ready to be drawn."""

    trial: StoredTrial
    calls: list[PromptCall]
    columns: list[PromptColumn]


class PromptCharts:
    """Draws each arm of a comparison on the same axes. An arm without layouts is left out."""

    def __init__(self, analysis: RunAnalysis, compared: ArmComparison) -> None:
        stored = {trial.start.key: trial for trial in analysis.run.trials}
        trials = [stored[result.summary.key] for result in compared.first_repeats.values()]
        calls = [prompt_calls(trial) for trial in trials]
        self._last_call = max((each[-1].record.call for each in calls if each), default=1)
        pictures = (
            ArmPicture(trial, own, prompt_columns(own, self._last_call))
            for trial, own in zip(trials, calls, strict=True)
        )
        self.pictures = [picture for picture in pictures if picture.columns]

        columns = [column for picture in self.pictures for column in picture.columns]
        self.kinds = [kind for kind in KINDS if any(kind in column.tokens for column in columns)]
        happened = {event for own in calls for call in own for event in call.events}
        self.events = [event for event in EVENTS if event in happened]
        self._limit = compared.limit or 0
        peak = max((sum(column.tokens.values()) for column in columns), default=0)
        self._is_limit_far = self._limit > _FAR_LIMIT * peak
        self._top = peak if self._is_limit_far else max(peak, self._limit)

    def for_page(self, picture: ArmPicture) -> Spec:
        """Return one arm's chart, without the legend that the page gives once for all."""
        return styled({"layer": self._layers(picture, legend=None), "height": 170})

    def side_by_side(self) -> Spec:
        """Return one chart with every arm and a legend, for a file of its own."""
        charts = [
            {
                "title": {"text": printable(picture.trial.start.arm), "anchor": "start"},
                "layer": self._layers(picture, legend={"direction": "horizontal", "columns": 6}),
                "width": 220,
                "height": 170,
            }
            for picture in self.pictures
        ]
        chart = styled({"concat": charts, "columns": 3, "spacing": 24})
        chart["config"]["title"] = {"fontSize": 13, "limit": 700}
        return chart

    def _layers(self, picture: ArmPicture, legend: Spec | None) -> list[Spec]:
        # A call's column is centred on its number.
        x = number(
            "call",
            "call",
            scale={"domain": [0.5, self._last_call + 0.5], "nice": False, "zero": False},
            axis=COUNT_TICKS | {"tickCount": 5},
        )
        y = number(
            "tokens",
            "prompt tokens",
            scale={"domain": [0, self._top], "nice": False},
            axis=TOKEN_TICKS | {"tickCount": 4},
        )
        marks = [self._marks(picture.calls, event, x, legend) for event in self.events]
        limit = limit_layers(self._limit, y, is_far=self._is_limit_far)
        return [self._stack(picture, x, y, legend), *limit, *marks]

    def _stack(self, picture: ArmPicture, x: Spec, y: Spec, legend: Spec | None) -> Spec:
        end = picture.columns[-1]._replace(start=picture.calls[-1].record.call + 1)
        names = [KINDS[kind][0] for kind in self.kinds]
        rows = [
            {
                "call": column.start - 0.5,
                "sizes": [round(column.tokens.get(kind, 0)) for kind in self.kinds],
            }
            for column in [*picture.columns, end]
        ]
        colours = {"domain": names, "range": [KINDS[kind][1] for kind in self.kinds]}
        return {
            "data": {"values": rows},
            "transform": [
                {"calculate": f"sequence({len(names)})", "as": "order"},
                {"flatten": ["sizes", "order"], "as": ["tokens", "order"]},
                {"calculate": f"{names}[datum.order]", "as": "kind"},
            ],
            "mark": {"type": "area", "interpolate": "step-after", "aria": False},
            "encoding": {
                "x": x,
                "y": y | {"stack": "zero"},
                "order": {"field": "order"},
                "fill": {"field": "kind", "title": None, "scale": colours, "legend": legend},
            },
        }

    def _marks(self, calls: Sequence[PromptCall], event: str, x: Spec, legend: Spec | None) -> Spec:
        """Return the row of an event's marks. Those that would overlap are drawn as one."""
        numbers = [call.record.call for call in calls if event in call.events]
        spacing = ceil(self._last_call / _MAX_MARKS)
        spread_out = {call // spacing: call for call in reversed(numbers)}
        rows = [{"call": call, "event": event} for call in spread_out.values()]
        shapes = {"domain": self.events, "range": [EVENTS[name][0] for name in self.events]}
        height = -_MARK_ROW_HEIGHT * (2 + self.events.index(event))
        mark = {"type": "point", "size": 36, "strokeWidth": 0, "y": height, "aria": False}
        # A shape's legend knows nothing of the colours, so it looks them up.
        colours = {name: colour for name, (_, colour) in EVENTS.items()}
        fill = {"expr": f"{colours}[datum.value]"}
        symbols = {"symbolFillColor": fill, "symbolOpacity": 1, "symbolStrokeWidth": 0}
        by_event = {"field": "event", "title": None, "legend": legend and legend | symbols}
        return {
            # The unseen mark gives the row its height in an arm that has no such event.
            "data": {"values": rows or [{"call": 1, "event": event}]},
            "mark": mark | {"fill": EVENTS[event][1], "opacity": 1 if rows else 0},
            "encoding": {
                "x": x,
                "shape": by_event | {"scale": shapes},
            },
        }
