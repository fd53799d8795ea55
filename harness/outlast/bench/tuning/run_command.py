"""Writes the `outlast run` command that shows a result of `tune` or `sweep` in full."""

import shlex

from outlast.bench.runner.settings import Settings

_RUN_FLAGS = (
    "model", "price", "prices", "turns", "context_limit", "baseline", "min_kept", "max_missing",
    "seed", "repeats",
)  # fmt: skip


def run_command(settings: Settings) -> str:
    """Return the `outlast run` command that has these settings, quoted for a shell."""
    words = ["outlast", "run", *settings.scenarios]
    words += [word for arm in settings.arms for word in ("--arm", arm)]
    words += [word for name in settings.providers for word in ("--provider", name)]
    words += [word for pair in settings.set for word in ("--set", pair)]
    for name in _RUN_FLAGS:
        if (value := getattr(settings, name)) != getattr(Settings, name):
            words += [f"--{name.replace('_', '-')}", str(value)]
    if settings.ideal_cache:
        words.append("--ideal-cache")
    return shlex.join(words)
