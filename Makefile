# make bench [ARM=name] [SCENARIO=name-or-file] [PROVIDER=name-or-file] [ARGS="--more --flags"]

PYTHON ?= python3
SCENARIO ?= review
BIN := .venv/bin

ARM_FLAGS := $(foreach arm,$(if $(filter prefix full-prefix,$(ARM)),,$(if $(ARM),prefix)) $(ARM),--arm '$(arm)')

.PHONY: test-slow bench test lint perf cache-aware schema test-wheel

bench: .venv/installed
	@$(BIN)/outlast run $(SCENARIO) $(ARM_FLAGS) $(foreach name,$(PROVIDER),--provider '$(name)') $(ARGS)

test: .venv/installed
	$(BIN)/pytest -q -n 2 -m 'not slow'

test-slow: .venv/installed
	$(BIN)/pytest -q -n 2 -m slow

# An installed copy must carry its arms, scenarios and profiles.
test-wheel: .venv/installed
	@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
		$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --target "$$scratch/site" . && \
		cd "$$scratch" && PYTHONPATH=site '$(CURDIR)/$(BIN)/python' -c \
		"import outlast; assert 'site' in outlast.__file__.split('/'); outlast.run('review', turns=2)"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

perf: .venv/installed
	@$(BIN)/python tests/benchmarks/perf.py $(ARGS)

cache-aware: .venv/installed
	@$(BIN)/python tests/benchmarks/cache_aware.py

schema: .venv/installed
	$(BIN)/python tests/support/json_schema.py > docs/scenario.schema.json

# One install covers every target, so that nothing after it needs the network.
.venv/installed: pyproject.toml constraints.txt
	@echo "Setting up .venv; this takes about a minute." >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt \
		--editable '.[test,lint]' >&2
	@touch $@

-include $(wildcard make/*.mk)
