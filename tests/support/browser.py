"""Opens a report's page in headless Chromium."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)


def opened(page, width=1280):
    """What Chromium makes of it, up to its scripts. It must have nothing to complain of."""
    if CHROMIUM is None:
        pytest.skip("no Chromium")
    flags = ["--headless", "--disable-gpu", "--enable-logging=stderr", "--no-first-run"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)  # root needs it
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += [f"--user-data-dir={page.with_name('profile')}", "--virtual-time-budget=5000"]
    flags += [f"--window-size={width},800"]
    browser = subprocess.run(
        [CHROMIUM, *flags, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120
    )
    # The page's policy forbids every request, so an attempt would be an error on the console.
    assert "default-src 'none'" in browser.stdout
    console = [line for line in browser.stderr.splitlines() if "CONSOLE" in line]
    # The browser's own interface logs there too, on a machine with no network.
    assert [line for line in console if ", source: chrome://" not in line] == []
    return browser.stdout.split("<script>")[0]


def page_of(cli, *words):
    page = Path("page.html").absolute()
    assert cli(*words, "--format", "html", "--output", page).code == 0
    return page
