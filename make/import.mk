# make import-accuracy CORPUS=DIR    the table in docs/import.md, from the logs in DIR/logs/index.json

CORPUS ?= $(OUTLAST_CORPUS)

.PHONY: import-accuracy

import-accuracy: .venv/installed
	@$(BIN)/python tests/support/replays.py '$(CORPUS)'
