import re
from xml.etree import ElementTree

import pytest

from support.browser import opened, page_of
from support.ledgers import call, run, saved, trial
from support.logs import save
from support.sessions import session

HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def folder():
    full = [call(2, prompt_tokens=1000 * turn, cached_tokens=500 * turn) for turn in range(1, 6)]
    lean = [call(1, break_section="history", kept=0.5, changed=True)] * 900
    return saved(run(trial("prefix", full, "exhausted"), trial(HOSTILE, lean)), "kept")


def chart(cli, name, *trials):
    return ElementTree.fromstring(cli("report", saved(run(*trials), "kept"), "--chart", name).out)


@pytest.mark.slow
def test_the_page_draws_its_charts_offline(cli, folder):
    drawn = opened(page_of(cli, "report", folder))
    assert drawn.index("Verdict:") < drawn.index("<svg")
    # Growth, cost, ratio and loss. Like an earlier release's, this ledger has no layouts.
    assert drawn.count('<svg xmlns="http://www.w3.org/2000/svg"') == 4
    assert len(re.findall(r'aria-roledescription="line mark"[^>]* d="M', drawn)) == 6
    assert "What filled the prompt" not in drawn
    assert "&lt;/script&gt;&lt;img src=x onerror=alert(1)&gt;</text>" in drawn


@pytest.mark.slow
@pytest.mark.parametrize("command", ["report", "spend", "advise"])
def test_a_narrow_page_cuts_off_no_column(cli, folder, command):
    log = save("s.jsonl", session([10, 10, 600] * 15, said=3_000))
    page = page_of(cli, command, folder if command == "report" else log)
    written = page.read_text(encoding="utf-8")
    measuring = """<script>
      const wide = (table) => table.offsetWidth > table.parentNode.clientWidth;
      document.title = `cut off: ${[...document.querySelectorAll("table")].filter(wide).length}`;
    </script></body>"""
    page.write_text(measuring.join(written.rsplit("</body>", 1)), encoding="utf-8")
    drawn, before = opened(page, width=500), written.split("<script>")[0]
    assert "<title>cut off: 0</title>" in drawn
    assert drawn.count("<table>") >= before.count("<table>") > 0
    figures = re.compile("<td>(.*?)</td>")
    assert sorted(figures.findall(drawn)) == sorted(figures.findall(before))


@pytest.mark.slow
@pytest.mark.parametrize(("prompt", "top"), [(1_000, "1k"), (60_000, "100k")])
def test_only_a_near_limit_sets_the_scale_of_growth(cli, prompt, top):
    texts = [*chart(cli, "growth", trial("a", [call(prompt_tokens=prompt)] * 3)).itertext()]
    assert [text for text in texts if text.endswith("k")][-1] == top
    assert any(text.startswith("limit: 100,000") for text in texts)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["growth", "cost", "ratio", "loss"])
def test_points_that_coincide_are_rings_of_different_sizes(cli, name):
    svg = chart(cli, name, *(trial(arm, [1, 1]) for arm in "abcd"))
    rings = svg.findall(".//*[@aria-roledescription='point']")
    assert len({ring.get("transform") for ring in rings}) == 1
    assert len({ring.get("d") for ring in rings}) == len(rings) == 4
    assert {ring.get("fill") for ring in rings} <= {None, "none", "transparent"}


@pytest.mark.slow
def test_one_chart_as_svg(cli, folder):
    svg = ElementTree.fromstring(cli("report", folder, "--chart", "growth").out)
    assert {"prefix", HOSTILE, "limit: 100,000, far above"} <= set(svg.itertext())


def test_a_chart_without_figures_is_refused(cli):
    printed = cli("report", saved(run(trial("a", [call(None)])), "kept"), "--chart", "cost")
    assert printed.code == 2
    assert "lacks the figures" in printed.err
