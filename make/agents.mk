# Real proxies and agents at pinned versions, kept in .agents/. They run only in a network namespace
# that has nothing but loopback, which needs Linux.
#   make test-agents [ARGS="-k cliff"]   install them all, and check them as arms
#   make test-agents-quick               only the small ones, whose tests are marked `quick`
#   make proxies                         print the proxies' rows of the league table

AGENTS_QUICK := .agents/cliff.installed .agents/ai-sdk.installed
AGENTS_PROXIES := .agents/cliff.installed .agents/headroom.installed .agents/toolrecall.installed
AGENTS_ALL := $(AGENTS_QUICK) $(AGENTS_PROXIES)

# What pip or npm installs into each folder of .agents/.
PIP_cliff := cliffcompaction==0.1.0
PIP_headroom := 'headroom-ai[proxy]==0.42.0'
PIP_toolrecall := toolrecall==0.8.21
NPM_ai-sdk := ai@6.0.347

ISOLATED := $(BIN)/python tests/real_programs/isolated.py

.PHONY: test-agents test-agents-quick proxies

test-agents: .venv/installed $(AGENTS_ALL)
	$(ISOLATED) $(BIN)/pytest -q tests/real_programs $(ARGS)

test-agents-quick: .venv/installed $(AGENTS_QUICK)
	$(ISOLATED) $(BIN)/pytest -q tests/real_programs -m quick $(ARGS)

proxies: .venv/runnable $(AGENTS_PROXIES)
	@$(ISOLATED) env PYTHONPATH=tests OUTLAST_CORPUS='$(OUTLAST_CORPUS)' \
		$(BIN)/python -m benchmarks.league_proxies $(ARGS)

$(AGENTS_PROXIES): .agents/%.installed:
	@echo "Installing $* into .agents." >&2
	@$(PYTHON) -m venv .agents/$*
	@.agents/$*/bin/pip install --quiet --disable-pip-version-check $(PIP_$*) >&2
	@touch $@

.agents/ai-sdk.installed: .agents/%.installed:
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix .agents/$* $(NPM_$*)
	@touch $@
