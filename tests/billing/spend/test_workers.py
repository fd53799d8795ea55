"""Reading logs on several processes gives the bill that one process gives."""

import os
from pathlib import Path

import pytest

from outlast.commands.spend import spend
from outlast.errors import InputError
from outlast.logs.sessions.discovery import LogFinder
from support import logs
from support.bills import session, turn, usage


@pytest.fixture(autouse=True)
def _logs_that_are_worth_workers(monkeypatch):
    monkeypatch.setattr("outlast.logs.sessions.discovery._BYTES_WORTH_A_WORKER", 1)
    monkeypatch.setattr("outlast.logs.sessions.workers._BATCH_BYTES", 1)
    first = turn("m1", 0, usage(0, 9_000))
    task = [line | {"isSidechain": True, "agentId": "1"} for line in turn("s", 5, usage(0, 900))]
    paths = [
        session("logs/a.jsonl", first, name="a"),
        session("logs/resumed.jsonl", first, turn("m2", 9, usage(9_000, 50)), name="b"),
        session("logs/resumed/subagents/agent-1.jsonl", task, name="b"),
        session("logs/own.jsonl", turn("m3", 20, usage(500, 50), "my-model")),
        logs.save("logs/other.json", {"not": "a log"}),
    ]
    for number, path in enumerate(paths):
        os.utime(path, (number, number))


def process_id(log):
    return os.getpid()


def test_the_logs_after_the_first_go_to_an_idle_worker():
    first, *others = LogFinder([Path("logs")]).map(process_id, 2)
    assert (first, len(others)) == (os.getpid(), 2)
    assert first not in others


def test_this_process_reads_logs_too_while_the_workers_are_busy(monkeypatch):
    monkeypatch.setattr("outlast.parallel.processes._ENOUGH_PER_WORKER", 0)
    assert [*LogFinder([Path("logs")]).map(process_id, 2)] == [os.getpid()] * 3
    assert spend("logs", jobs=2) == spend("logs", jobs=1)


def test_copies_sub_agents_and_skipped_files_count_as_in_one_process():
    found = spend("logs", jobs=2)
    assert (found["total"]["calls"], len(found["skipped"])) == (4, 1)
    assert "Not counted: 1 call that another log holds too." in found["notes"]
    assert found == spend("logs", jobs=1)


def test_a_price_that_only_a_worker_uses_is_not_called_unused(caplog):
    prices = logs.save("prices.yaml", {"my-model": {"input": 1, "cached": 1, "output": 1}})
    assert spend("logs", prices=prices, jobs=2)["total"]["unpriced_calls"] == 0
    assert not caplog.records


def test_a_workers_error_reaches_the_user():
    prices = logs.save("prices.yaml", {"my-model": {"input": 1, "output": 1}})
    with pytest.raises(InputError, match="Add `cached`"):
        spend("logs", prices=prices, jobs=2)
