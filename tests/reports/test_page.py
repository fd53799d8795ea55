import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from support.ledgers import call, run, saved, trial

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def folder():
    full = [call(2, prompt_tokens=1000 * turn, cached_tokens=500 * turn) for turn in range(1, 6)]
    lean = [call(1, break_section="history", kept=0.5, changed=True)] * 900
    return saved(run(trial("prefix", full, "exhausted"), trial(HOSTILE, lean)), "kept")


@pytest.mark.skipif(CHROMIUM is None, reason="no Chromium")
def test_the_page_draws_its_charts_offline(cli, folder, tmp_path):
    page = tmp_path / "page.html"
    assert cli("report", folder, "--format", "html", "--output", page).code == 0
    flags = ["--headless", "--disable-gpu", "--enable-logging=stderr", "--no-first-run"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)  # root needs it
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--virtual-time-budget=5000"]
    browser = subprocess.run(
        [CHROMIUM, *flags, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120
    )
    drawn = browser.stdout.split("<script>")[0]
    assert drawn.index("Verdict:") < drawn.index("<svg")
    # Growth, cost, ratio, loss, and cached tokens for each of two arms.
    assert drawn.count('<svg xmlns="http://www.w3.org/2000/svg"') == 6
    assert len(re.findall(r'aria-roledescription="line mark"[^>]* d="M', drawn)) == 6
    assert drawn.count("mark-rect role-mark") == 2
    assert "&lt;/script&gt;&lt;img src=x onerror=alert(1)&gt;</text>" in drawn

    # The page's policy forbids every request, so an attempt would be an error on the console.
    assert "default-src 'none'" in drawn
    console = [line for line in browser.stderr.splitlines() if "CONSOLE" in line]
    # The browser's own interface logs there too, on a machine with no network.
    assert [line for line in console if ", source: chrome://" not in line] == []


@pytest.mark.slow
def test_one_chart_as_svg(cli, folder):
    svg = ElementTree.fromstring(cli("report", folder, "--chart", "growth").out)
    assert {"prefix", HOSTILE, "limit: 100,000"} <= set(svg.itertext())


def test_a_chart_without_figures_is_refused(cli):
    printed = cli("report", saved(run(trial("a", [call(None)])), "kept"), "--chart", "cost")
    assert printed.code == 2
    assert "lacks the figures" in printed.err
