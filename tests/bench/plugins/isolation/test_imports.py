"""Each conversation starts with fresh copies of the modules of the user's project."""

import builtins
import importlib
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import outlast
from outlast.bench.ledger.folder import read_trace
from support.serving import serving

TURN = {"user": "Go on.", "reply": "Done."}
CHAT = {"system": "Be brief.", "turns": [{"repeat": 3, **TURN}]}
COUNTER = "import itertools\nCALLS = itertools.count(1)"


def counting(at_top="", inside=""):
    """An arm that sends only the number that the module `state` gives it."""
    return f"""
        {at_top}
        def arm(messages):
            {inside}
            return [{{"role": "user", "content": f"call {{next(state.CALLS)}}"}}]
    """


def counts(scenario=CHAT, out="out", **settings):
    """The numbers that were sent, trial after trial."""
    run = outlast.run(scenario, out=out, **settings)
    assert [trial["message"] for trial in run["trials"]] == [None] * len(run["trials"])
    calls = sorted(read_trace(Path(out)), key=lambda call: call.trial)
    return [int(call.request.messages[-1].text.split()[-1]) for call in calls]


@pytest.fixture
def on_path(monkeypatch, tmp_path):
    """Puts a folder on `sys.path`, as installing does, and forgets its modules afterwards."""
    before = set(sys.modules)
    yield lambda folder: monkeypatch.syspath_prepend(tmp_path / folder)
    for name in set(sys.modules) - before:
        if str(tmp_path) in repr(sys.modules[name]):
            del sys.modules[name]


@pytest.mark.parametrize(
    ("arm", "state", "source"),
    [
        ("mine/a.py", "mine/state.py", counting("import state")),
        ("mine/a.py", "state.py", counting("import state")),
        ("mine/a.py", "kit/state.py", counting("from kit import state")),
        ("mine/a.py", "mine/state.py", counting(inside="import state")),
        (
            "mine/a.py",
            "mine/state.py",
            counting("import importlib", "state = importlib.import_module('state')"),
        ),
        ("mine.a:arm", "mine/state.py", counting("from . import state")),
        ("mine.a:arm", "mine/state.py", counting(inside="from . import state")),
    ],
)
def test_each_trial_starts_fresh(write, arm, state, source):
    write("mine/a.py", source)
    write(state, COUNTER)
    assert counts(arm=arm, repeats=2) == [1, 2, 3] * 2


def test_the_number_of_jobs_changes_nothing(write):
    write("a.py", counting("import state"))
    write("state.py", COUNTER)
    for jobs in (1, 3):
        assert counts(arm="a.py", repeats=5, jobs=jobs, out=f"out{jobs}") == [1, 2, 3] * 5


@pytest.mark.parametrize("arm", ["editable.a:arm", "a.py"])
def test_a_project_that_is_installed_in_editable_mode_starts_fresh(write, on_path, arm):
    for name in ("src/editable/a.py", "a.py"):
        write(name, counting("from editable import state"))
    write("src/editable/__init__.py", "")
    write("src/editable/state.py", COUNTER)
    on_path("src")
    assert counts(arm=arm, repeats=2) == [1, 2, 3] * 2


def test_a_project_may_share_a_namespace_package_with_a_library(write, on_path):
    write("site-packages/firm/tools.py", "")
    write("src/firm/state.py", COUNTER)
    write("a.py", counting("import firm.tools", "from firm import state"))
    on_path("site-packages")
    on_path("src")
    assert counts(arm="a.py", repeats=2) == [1, 2, 3] * 2


def test_a_sub_agent_and_a_restart_start_fresh(write):
    write("a.py", counting(inside="import state"))
    write("state.py", COUNTER)
    delegating = {**TURN, "steps": [{"agent": {"task": "Look.", "reply": "Seen."}}]}
    scenario = {**CHAT, "turns": [TURN, delegating, {**TURN, "restart": True}, TURN]}
    assert counts(scenario, arm="a.py") == [1, 2, 1, 3, 1, 2]


@pytest.mark.parametrize("importing", ["import state", "state = import_module('state')"])
def test_arms_that_run_at_once_keep_their_own_modules(write, monkeypatch, importing):
    barrier = threading.Barrier(3, timeout=10)

    def wait():
        """No arm goes on until all three are being called. The forecast is not on threads."""
        if threading.current_thread() is not threading.main_thread():
            barrier.wait()

    monkeypatch.setitem(sys.modules, "meeting", SimpleNamespace(wait=wait))
    at_top = "import meeting; from importlib import import_module"
    write("a.py", counting(at_top, f"meeting.wait(); {importing}; meeting.wait()"))
    write("state.py", COUNTER)
    with serving() as address:
        assert counts(arm="a.py", repeats=3, jobs=3, base_url=address, model="any") == [1, 2, 3] * 3


@pytest.mark.parametrize(
    ("folder", "name"), [(".venv/lib/site-packages", "in_venv"), ("vendor", "vendored")]
)
def test_an_installed_library_is_loaded_once(write, on_path, folder, name):
    write(f"{folder}/{name}.py", COUNTER)
    write(f"vendor/{name}-1.dist-info/RECORD", f"{name}.py,,")
    write("a.py", counting(f"import {name} as state"))
    on_path(folder)
    assert counts(arm="a.py", repeats=2) == [1, 2, 3, 4, 5, 6]


def test_the_callers_modules_are_left_as_they_were(write, on_path):
    write("state.py", COUNTER)
    write("mine/a.py", counting("import state, beside"))
    write("mine/beside.py", "")
    on_path(".")
    own = importlib.import_module("state")
    before = next(own.CALLS), [*sys.path], builtins.__import__
    assert counts(arm="mine/a.py") == [1, 2, 3]
    assert (next(own.CALLS) - 1, sys.path, builtins.__import__) == before
    assert sys.modules["state"] is own and "beside" not in sys.modules


def test_the_parts_of_a_chain_share_their_projects_modules(write):
    write("a.py", counting("import state"))
    write("state.py", COUNTER)
    assert counts(arm="a.py+a.py", repeats=2) == [2, 4, 6] * 2


def test_a_setting_may_be_of_the_projects_own_type(write):
    write("modes.py", "import enum\nclass Mode(enum.Enum): FAST = 'fast'; SLOW = 'slow'")
    source = """
        from modes import Mode
        def arm(messages, mode: Mode = Mode.SLOW):
            return [{"role": "user", "content": f"fast {int(mode is Mode.FAST)}"}]
    """
    write("a.py", source)
    assert counts(arm="a.py:mode=fast", repeats=2, jobs=2) == [1] * 6


def test_a_module_that_is_edited_during_a_run_plays_as_it_was_read(write):
    editing = "pathlib.Path('state.py').write_text('CALLS = iter(range(70, 99))')"
    write("a.py", counting("import pathlib, state", editing))
    write("state.py", COUNTER)
    assert counts(arm="a.py", repeats=2) == [1, 2, 3] * 2
