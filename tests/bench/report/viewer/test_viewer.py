"""The picture of each arm's prompts, and the call that a click on it shows."""

import json
import re
import shlex
import subprocess
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import pytest

import outlast
from support.browser import opened, page_of

WORK = """
system: The password is swordfish.
files: {a.py: {tokens: 2000}}
turns:
  - repeat: 3
    idle: 6m
    user: Look at marzipan.
    steps: [{read: a.py}, {run: make, output: {tokens: 50}}]
    reply: {tokens: 30}
"""
# Clicks call 7 of the second arm where it is drawn, and then goes on by keyboard.
CLICKING = """<script>
  const picture = document.querySelectorAll(".picture")[1];
  setTimeout(() => {
    const plot = picture.querySelector(".plot");
    const box = plot.querySelector(".mark-area").getBoundingClientRect();
    const clientX = box.left + box.width * 6.5 / 9;
    plot.dispatchEvent(new MouseEvent("click", { clientX, clientY: box.bottom - 1 }));
    const texts = (selector) => [...picture.querySelectorAll(selector)].map((e) => e.textContent);
    const states = [...picture.querySelectorAll(".message")]
      .filter((row) => row.firstChild.textContent)
      .map((row) => row.parentNode.querySelector(".state").textContent);
    const clicked = { states, command: texts(".command pre")[0], text: texts(".call")[0] };
    plot.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft" }));
    document.title = JSON.stringify({ ...clicked, then: texts(".call b")[0] });
  }, 2000);
</script></body>"""


@pytest.fixture
def folder(write):
    folder = Path("it's <b>a run")
    arms = ["prefix", "drop-clean-reads"]
    outlast.run(write("work.yaml", WORK), arm=arms, provider="anthropic", repeats=2, out=folder)
    return folder


@pytest.mark.slow
def test_a_click_shows_the_call_and_a_command_that_works(cli, folder):
    page = page_of(cli, "report", folder)
    written = page.read_text(encoding="utf-8")
    assert "swordfish" not in written
    assert "marzipan" not in written
    page.write_text(CLICKING.join(written.rsplit("</body>", 1)), encoding="utf-8")
    drawn = opened(page)
    places = ["Verdict:", "<table>", "What filled the prompt", "Where the money went"]
    assert sorted(places, key=drawn.index) == places
    shown = json.loads(unescape(re.search("<title>(.*?)</title>", drawn)[1]))
    assert "A break in the history. The cache had expired." in shown["text"]
    assert shown["then"].startswith("Call 6:")

    # A real shell splits the command, and `show` must give each message the state on the page.
    split = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {shown['command']}"], text=True)
    assert split.splitlines() == shlex.split(shown["command"])
    printed = cli(*split.splitlines()[1:]).out
    assert "drop-clean-reads / anthropic / repeat 1: call 7" in printed
    assert re.findall(r"^\d+ +(same|new|resent) ", printed, re.M) == shown["states"]
    assert {"same", "new", "resent"} == set(shown["states"])


@pytest.mark.slow
def test_the_picture_as_svg(cli, folder):
    texts = set(ElementTree.fromstring(cli("report", folder, "--chart", "prompt").out).itertext())
    assert {"prefix", "drop-clean-reads", "file reads", "break", "expiry"} <= texts
