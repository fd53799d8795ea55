"""What the makers of the manual's tables share. They use Outlast as its users do."""

import subprocess
import sys
import tempfile

import outlast


def run(*scenarios, **keywords):
    with tempfile.TemporaryDirectory() as scratch:
        return outlast.run(*scenarios, out=scratch, **keywords)


def printed(*words, folder):
    command = [sys.executable, "-m", "outlast", *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def fenced(text):
    return f"```text\n{text.rstrip()}\n```"


def markdown(heads, rows, labels=1):
    """The columns after the labels hold figures, and are set to the right."""
    rule = "|---" * labels + "|--:" * (len(heads) - labels) + "|"
    head, *body = (f"| {' | '.join(map(str, cells))} |" for cells in (heads, *rows))
    return "\n".join([head, rule, *body])


def whole_cost(trial):
    """With scripted compactions, which an arm that compacts by itself pays for instead."""
    return trial["cost"] + sum(calls["cost"] for calls in trial["apart"].values())
