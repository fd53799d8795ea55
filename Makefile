# make bench [ARM=name] [SCENARIO=name-or-file] [PROVIDER=name-or-file] [ARGS="--more --flags"]

PYTHON ?= python3
SCENARIO ?= review
BIN := .venv/bin
PIP_INSTALL := pip install --quiet --disable-pip-version-check --constraint constraints.txt

ARM_FLAGS := $(foreach arm,$(if $(filter prefix full-prefix,$(ARM)),,$(if $(ARM),prefix)) $(ARM),--arm '$(arm)')

.PHONY: test-slow bench test lint perf schema test-wheel

bench: .venv/runnable
	@$(BIN)/outlast run $(SCENARIO) $(ARM_FLAGS) $(foreach name,$(PROVIDER),--provider '$(name)') $(ARGS)

test: .venv/installed
	$(BIN)/pytest -q -n 2 -m 'not slow'

test-slow: .venv/installed
	$(BIN)/pytest -q -n 2 -m slow

test-wheel:
	PYTHON='$(PYTHON)' .ci/installed

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

perf: .venv/installed
	@$(BIN)/python tests/benchmarks/perf.py $(ARGS)

schema: .venv/installed
	OUTLAST_SCHEMA=1 $(BIN)/python tests/support/json_schema.py > docs/scenario.schema.json

# The command alone.
.venv/runnable: pyproject.toml constraints.txt
	@echo "Setting up .venv; this takes about a minute." >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/$(PIP_INSTALL) --editable . >&2
	@touch $@

# With the tools for tests and lint.
.venv/installed: .venv/runnable
	@echo "Adding the tools for tests and lint to .venv." >&2
	@$(BIN)/$(PIP_INSTALL) --editable '.[test,lint]' >&2
	@touch $@

-include $(wildcard make/*.mk)
