"""Every command takes the same lifetime from a log whose calls write to both caches."""

import pytest

import outlast
from outlast.billing.advise.observed import _lifetime
from outlast.llm.providers.price_book import PriceBook
from outlast.logs.importer.logged_provider import served_by
from outlast.logs.sessions.discovery import LogFinder
from support import bills


def logged(one_hour_share):
    """Three calls, ten minutes apart, each of which misses the cache and writes its prompt."""
    turns = []
    for number, written in enumerate([20_000, 21_000, 22_000]):
        split = {"ephemeral_1h_input_tokens": round(written * one_hour_share)}
        usage = bills.usage(0, written) | {"cache_creation": split}
        turns.append(bills.turn(f"m{number}", 600 * number, usage))
    return bills.session("mixed.jsonl", *turns)


@pytest.mark.parametrize(("share", "lifetime"), [(0.1, "5m"), (0.9, "1h")])
def test_the_import_and_advice_go_by_the_majority(share, lifetime):
    [log] = LogFinder([logged(share)]).logs()
    assert [key.lifetime for key in served_by(log, PriceBook()).values()] == [lifetime] * 3
    assert _lifetime(log.main.replies) == lifetime


@pytest.mark.parametrize(("share", "expired"), [(0.1, True), (0.9, False)])
def test_spend_and_explain_go_by_the_majority(share, expired):
    path = logged(share)
    rewritten = (20_000 + 21_000) * (share * 10 + (1 - share) * 6.25) / 1e6
    by_charge = outlast.spend(path)["by_charge"]
    assert by_charge["rewritten_after_expiry"] == pytest.approx(rewritten if expired else 0)
    causes = [miss["cause"] for miss in outlast.explain(path)["misses"]]
    assert [cause == "expiry" for cause in causes] == [expired] * 2
