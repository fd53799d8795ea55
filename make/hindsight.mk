.PHONY: hindsight

# ARGS="corpus --arm prefix --arm ./mine.py" chooses the parts and the arms.
hindsight: .venv/installed
	@$(BIN)/python tests/benchmarks/hindsight.py $(ARGS)
