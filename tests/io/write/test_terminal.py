import sys
from contextlib import nullcontext

import pytest

from outlast.io.write import terminal


@pytest.mark.parametrize("on_terminal", [True, False])
@pytest.mark.parametrize("from_command", [True, False])
def test_only_the_command_draws_a_bar_and_only_on_a_terminal(
    on_terminal, from_command, monkeypatch, capsys
):
    monkeypatch.setattr(terminal, "_BAR_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    with (
        terminal.printing() if from_command else nullcontext(),
        terminal.progress(7, "turn") as advance,
    ):
        advance(3)
    assert ("/7" in capsys.readouterr().err) == (on_terminal and from_command)
