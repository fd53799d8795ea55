# make import-accuracy CORPUS=DIR    the table in docs/import.md, from the logs in DIR

CORPUS ?= $(OUTLAST_CORPUS)/corpus

.PHONY: import-accuracy

import-accuracy: .venv/installed
	@$(BIN)/python tests/benchmarks/replay_accuracy.py '$(CORPUS)'
