import pytest

import outlast
from outlast.llm.providers.price_book import PriceBook
from outlast.logs.importer import parts
from outlast.logs.importer.importing import replayable
from outlast.logs.sessions.discovery import LogFinder
from outlast.logs.sessions.transcript import LoggedCompaction
from support.logs import save
from support.sessions import session, warm_cost


def test_a_cut_waits_for_a_compaction_and_keeps_every_call_once(monkeypatch):
    [whole] = replayable(LogFinder([save("s.jsonl", session([10] * 7))]), PriceBook())
    assert [*parts.in_parts(whole)] == [whole]
    events = whole.log.main.events
    monkeypatch.setattr(parts, "PART_CHARACTERS", sum(len(event.text) for event in events[:6]))
    events.insert(10, LoggedCompaction("The story so far."))
    first, second = parts.in_parts(whole)
    assert (first.log.main.events, second.log.main.events) == (events[:10], events[10:])
    assert [len(first.bill), len(second.bill)] == [5, 3] and first.bill | second.bill == whole.bill


def test_the_parts_of_a_session_add_up_to_its_cost(monkeypatch):
    monkeypatch.setattr(parts, "PART_CHARACTERS", 8_000)
    [agent] = outlast.advise(save("s.jsonl", session([10] * 7, 3600)), jobs=1)["agents"]
    assert agent["sessions"] == 1
    assert agent["replayed_cost"] == pytest.approx(warm_cost(8, 3600), rel=0.003)
    expected = warm_cost(8, 3600) - warm_cost(8, 300)
    assert agent["together"]["saving"] == pytest.approx(expected, rel=0.003)
