# make results [TABLES="corpus league"]   write the results in README.md and docs/ again
# Those of public logs are skipped unless OUTLAST_CORPUS names the folder that holds corpus/.

.PHONY: results

results: .venv/runnable
	@PYTHONPATH=tests $(BIN)/python -m benchmarks.results $(TABLES)
