# make replay [BASELINE=folder] [ARM=file.py] [REPORT=check.md]   run today's code against recorded
#              responses, with no network and no key. ARM names the baseline's own arms again.
#              REPORT gets the check's table, or the first difference if the replay stops at one.
# make nightly [PROVIDERS="name file.yaml"] [SCENARIO=name-or-file] [MAX_COST=USD] [NIGHTS=folder]
#              [ARM=name] [ARGS="--more --flags"]   live, and paid; see `outlast nightly --help`

BASELINE ?= results/baseline

.PHONY: replay nightly

REPORT_FLAG = $(if $(REPORT),--output '$(REPORT)')

replay: .venv/runnable
	@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
		$(BIN)/outlast run --replay '$(BASELINE)' $(foreach arm,$(ARM),--arm '$(arm)') \
			--out "$$scratch/replay" $(REPORT_FLAG) >/dev/null && \
		$(BIN)/outlast check "$$scratch/replay" --baseline '$(BASELINE)' $(REPORT_FLAG) $(ARGS)

comma := ,
# The default of SCENARIO is meant for `make bench`, and is too dear to run every night.
NIGHTLY_FLAGS = $(if $(filter file,$(origin SCENARIO)),,$(SCENARIO)) $(ARM_FLAGS) \
	$(foreach name,$(subst $(comma), ,$(PROVIDERS) $(PROVIDER)),--provider '$(name)') \
	$(if $(MAX_COST),--max-cost '$(MAX_COST)') $(if $(NIGHTS),--out '$(NIGHTS)')

nightly: .venv/runnable
	@$(BIN)/outlast nightly --live $(NIGHTLY_FLAGS) $(ARGS)
