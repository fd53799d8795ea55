# make bench [ARM=name] [SCENARIO=name-or-file] [PROVIDER=name-or-file] [ARGS="--more --flags"]

PYTHON ?= python3
SCENARIO ?= review
BIN := .venv/bin

ARM_FLAGS := $(foreach arm,$(if $(filter prefix full-prefix,$(ARM)),,$(if $(ARM),prefix)) $(ARM),--arm '$(arm)')

.PHONY: bench test lint perf cache-aware

bench: .venv/installed
	@$(BIN)/outlast run $(SCENARIO) $(ARM_FLAGS) $(foreach name,$(PROVIDER),--provider '$(name)') $(ARGS)

test: .venv/installed
	$(BIN)/pytest -q -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

perf: .venv/installed
	@$(BIN)/python tests/benchmarks/perf.py $(ARGS)

cache-aware: .venv/installed
	@$(BIN)/python tests/benchmarks/cache_aware.py

# One install covers every target, so that nothing after it needs the network.
.venv/installed: pyproject.toml
	@echo "Setting up .venv; this takes about a minute." >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test,lint]' >&2
	@touch $@

-include $(wildcard make/*.mk)
