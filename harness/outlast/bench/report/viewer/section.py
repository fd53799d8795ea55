"""Renders the figure of what filled each arm's prompt, with the data that a click on it shows.

`viewer.js` shows the call. The data holds kinds, sizes and costs, and none of a prompt's text.
"""

import shlex
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from typing import Any

from outlast.bench.analysis.causes import CAUSES
from outlast.bench.analysis.run_analysis import RunAnalysis
from outlast.bench.ledger.prompt_layout import LETTERS
from outlast.bench.ledger.records import TrialKey
from outlast.bench.report.viewer.prompt_chart import EVENTS, KINDS, ArmPicture, PromptCharts
from outlast.bench.report.viewer.prompts import PromptCall
from outlast.io.write.charts import Spec
from outlast.io.write.formatting import listed, plural
from outlast.io.write.page import html_data, html_legend
from outlast.io.write.terminal import printable
from outlast.llm.providers.prices import MILLION

_HINT = (
    "Click a chart to see one call, or focus it and use the arrow keys. Replies include tool "
    "calls. Where calls are too many to draw, a column shows the largest. Sizes are our own count, "
    "scaled to each call's total."
)
_PLURALS = {"break": "breaks", "compaction": "compactions", "expiry": "expiries"}
_MICRODOLLAR_DIGITS = 2
# With more arms than this, those whose picture is the baseline's are folded away.
_MOST_UNFOLDED = 4


def viewer_assets() -> tuple[str, str]:
    """Return the CSS and the JavaScript that the viewer's figures need."""
    folder = files("outlast.bench.report.viewer")
    return (folder / "viewer.css").read_text("utf-8"), (folder / "viewer.js").read_text("utf-8")


def viewer_names() -> str:
    """Return the names and colours that `viewer.js` needs, as an element of the page."""
    kinds = {LETTERS[kind]: look for kind, look in KINDS.items()}
    return html_data("viewer-names", {"kinds": kinds, "causes": [*CAUSES.values()]})


def prompt_figure(analysis: RunAnalysis, charts: PromptCharts, specs: list[Spec]) -> Iterator[str]:
    """Yield the figure's HTML, and append its charts to `specs`."""
    yield '<figure class="wide"><figcaption>What filled the prompt</figcaption>'
    kinds = dict(KINDS[kind] for kind in charts.kinds)
    events = {event: EVENTS[event][1] for event in charts.events}
    yield html_legend(kinds | events, shapes={event: EVENTS[event][0] for event in events})
    yield f'<p class="note">{_HINT}</p>'
    first, *others = charts.pictures
    has_many = len(charts.pictures) > _MOST_UNFOLDED
    alike = [each for each in others if has_many and _shape(each) == _shape(first)]
    for picture in charts.pictures:
        if not any(picture is each for each in alike):
            yield _picture(analysis, charts, picture, specs)
    if alike:
        names = listed([each.trial.start.arm for each in alike])
        summary = escape(printable(f"The same picture as {first.trial.start.arm}: {names}"))
        yield f'<details class="alike"><summary>{summary}</summary>'
        yield from (_picture(analysis, charts, picture, specs) for picture in alike)
        yield "</details>"
    yield "</figure>"


def _shape(picture: ArmPicture) -> object:
    """Return all that a picture draws, so that equal pictures compare as equal."""
    return picture.columns, [call.events for call in picture.calls]


def _picture(
    analysis: RunAnalysis, charts: PromptCharts, picture: ArmPicture, specs: list[Spec]
) -> str:
    """Return the HTML of one arm's picture, and append its chart to `specs`."""
    specs.append(charts.for_page(picture))
    arm = escape(printable(picture.trial.start.arm))
    return (
        f'<div class="picture"><h4>{arm} <small>{_caption(analysis, picture)}</small></h4>'
        f'<div class="plot" tabindex="0" role="slider" aria-label="The calls of {arm}">'
        '<div class="chart"></div></div>'
        f"{html_data('calls', _calls_data(analysis, picture))}</div>"
    )


def _caption(analysis: RunAnalysis, picture: ArmPicture) -> str:
    """Return how the trial ended, and how many of each event it had."""
    summary = analysis.results[picture.trial.start.key].summary
    facts = [plural(summary.calls, "call")]
    for event, plural_name in _PLURALS.items():
        if count := sum(event in call.events for call in picture.calls):
            facts.append(f"{count:,} {event if count == 1 else plural_name}")
    if summary.exhausted_turn:
        facts.append(f"exhausted at turn {summary.exhausted_turn:,}")
    elif summary.cut_short:
        facts.append("cut short")
    return ", ".join(facts)


def _calls_data(analysis: RunAnalysis, picture: ArmPicture) -> dict[str, Any]:
    """Return what `viewer.js` needs to show any call of one trial."""
    names = list(dict.fromkeys(call.record.conversation for call in picture.calls))
    numbers = {name: number for number, name in enumerate(names)}
    return {
        "command": _show_command(analysis, picture.trial.start.key),
        "calls": [_call_row(call, numbers[call.record.conversation]) for call in picture.calls],
    }


def _call_row(call: PromptCall, conversation: int) -> list[Any]:
    """Return a call as a list, which is smaller than an object. `viewer.js` names the places."""
    record = call.record
    microdollars = call.costs and [
        round(call.costs.get(cause, 0) * MILLION, _MICRODOLLAR_DIGITS) or 0 for cause in CAUSES
    ]
    while microdollars and not microdollars[-1]:
        microdollars.pop()
    return [
        record.call,
        conversation,
        record.turn,
        record.step,
        record.purpose if record.status == "ok" else "exhausted",
        call.tokens,
        None if record.server_compacted else record.cached_tokens,
        record.break_section,
        call.events,
        record.layout,
        microdollars,
    ]


def _show_command(analysis: RunAnalysis, trial: TrialKey) -> str | None:
    """Return the `outlast show` command for a trial, up to the call. An unsaved run has none."""
    run = analysis.run
    if run.path is None:
        return None
    words = ["outlast", "show", str(run.path.resolve())]
    for option, value in trial._asdict().items():
        if option == "arm" or any(getattr(each.start, option) != value for each in run.trials):
            words += [f"--{option}", str(value)]
    return shlex.join(words)
