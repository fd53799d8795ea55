import pytest

from support.adapting import SUMMARY


@pytest.fixture
def known_summaries(monkeypatch):
    """The simulated model writes SUMMARY, as the real agent's does."""
    monkeypatch.setattr("outlast.bench.runner.channel.generate", lambda seed, tokens: SUMMARY)
