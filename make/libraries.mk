# Other people's context libraries, kept in an environment of their own, .libraries/.
#   make test-adapters    the adapters' types and tests, against the real libraries
#   make libraries        print the league table, which `make results` puts in docs/results.md

LIBRARIES := .libraries/bin

.PHONY: test-adapters libraries

test-adapters: .libraries/test-adapters.installed
	$(LIBRARIES)/mypy --cache-dir .libraries/mypy harness/outlast/adapters/*.py
	$(LIBRARIES)/python -c "from outlast.adapters import langchain, openai_agents, pydantic_ai"
	$(LIBRARIES)/pytest -q -n 2 tests/adapters $(ARGS)

libraries: .libraries/libraries.installed
	@PYTHONPATH=tests $(LIBRARIES)/python -m benchmarks.league $(ARGS)

.libraries/%.installed: pyproject.toml constraints.txt
	@echo "Setting up .libraries; this takes a few minutes." >&2
	@$(PYTHON) -m venv .libraries
	@$(LIBRARIES)/$(PIP_INSTALL) --editable '.[test,lint,$*]' >&2
	@touch $@
