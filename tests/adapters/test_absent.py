import importlib
import sys

import pytest


@pytest.mark.parametrize(
    ("adapter", "library", "extra"),
    [
        ("langchain", "langchain.agents", "langchain"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("openai_agents", "agents", "openai-agents"),
    ],
)
def test_a_missing_library_names_its_install_command(monkeypatch, adapter, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"outlast.adapters.{adapter}", raising=False)
    with pytest.raises(ModuleNotFoundError, match=rf"pip install 'outlast\[{extra}\]'"):
        importlib.import_module(f"outlast.adapters.{adapter}")
