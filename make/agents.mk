# Real proxies and agents at pinned versions, kept in .agents/. They run only in a network namespace
# that has nothing but loopback, which needs Linux on x86-64. Node comes from conda-forge, through
# micromamba.
#   make test-agents [ARGS="-k cliff"]   install them all, and check them as arms
#   make test-agents-quick               only the small ones, whose tests are marked `quick`
#   make proxies                         print the proxies' rows of the league table
#   make real-agents ARGS=compared       print a table of the real agents: compared, culprits or models

AGENTS_QUICK := .agents/cliff.installed .agents/ai-sdk.installed .agents/pi.installed
AGENTS_PROXIES := .agents/cliff.installed .agents/headroom.installed .agents/toolrecall.installed
AGENTS_CODING := $(foreach name,pi claude-code codex opencode opencode-1.18 gemini-cli omp,.agents/$(name).installed)
AGENTS_ALL := $(AGENTS_QUICK) $(AGENTS_PROXIES) $(AGENTS_CODING)

# What pip or npm installs into each folder of .agents/.
PIP_cliff := cliffcompaction==0.1.0
PIP_headroom := 'headroom-ai[proxy]==0.42.0'
PIP_toolrecall := toolrecall==0.8.21
NPM_ai-sdk := ai@6.0.347 @ai-sdk/openai-compatible@2.0.92
NPM_pi := @earendil-works/pi-coding-agent@1.11.0
NPM_claude-code := @anthropic-ai/claude-code@2.1.358
NPM_codex := @openai/codex@0.177.3
NPM_opencode := opencode-ai@1.19.5
NPM_opencode-1.18 := opencode-ai@1.18.33
NPM_gemini-cli := @google/gemini-cli@0.72.0
NPM_omp := --omit=optional @oh-my-pi/pi-coding-agent@18.2.3 @oh-my-pi/pi-natives-linux-x64@18.2.3 \
	@oven/bun-linux-x64@1.5.0

# No install script runs, since it could start the agent. These are the programs that one would link.
LINK_claude-code := @anthropic-ai/claude-code-linux-x64/claude
LINK_opencode := opencode-linux-x64/bin/opencode
LINK_omp := @oven/bun-linux-x64/bin/bun

ISOLATED := $(BIN)/python tests/real_programs/isolated.py

.PHONY: test-agents test-agents-quick proxies real-agents

test-agents: .venv/installed $(AGENTS_ALL)
	$(ISOLATED) $(BIN)/pytest -q tests/real_programs $(ARGS)

test-agents-quick: .venv/installed $(AGENTS_QUICK)
	$(ISOLATED) $(BIN)/pytest -q tests/real_programs -m quick $(ARGS)

proxies: .venv/runnable $(AGENTS_PROXIES)
	@$(ISOLATED) env PYTHONPATH=tests OUTLAST_CORPUS='$(OUTLAST_CORPUS)' \
		$(BIN)/python -m benchmarks.league_proxies $(ARGS)

real-agents: .venv/runnable $(AGENTS_CODING)
	@$(ISOLATED) env PYTHONPATH=tests $(BIN)/python -m benchmarks.real_agents $(ARGS)

$(AGENTS_PROXIES): .agents/%.installed:
	@echo "Installing $* into .agents." >&2
	@$(PYTHON) -m venv .agents/$*
	@.agents/$*/bin/pip install --quiet --disable-pip-version-check $(PIP_$*) >&2
	@touch $@

# Some agents would download ripgrep if they found none.
.agents/node.installed:
	@echo "Installing Node into .agents." >&2
	@micromamba create --quiet --yes --prefix $(CURDIR)/.agents/node --channel conda-forge \
		nodejs=22.22.3 ripgrep >&2
	@touch $@

.agents/ai-sdk.installed $(AGENTS_CODING): .agents/%.installed: .agents/node.installed
	@echo "Installing $* into .agents." >&2
	@PATH="$(CURDIR)/.agents/node/bin:$$PATH" npm install --silent --no-audit --no-fund \
		--ignore-scripts --prefix .agents/$* $(NPM_$*) >&2
	@$(if $(LINK_$*),mkdir -p .agents/$*/bin && ln -sf ../node_modules/$(LINK_$*) .agents/$*/bin/)
	@touch $@
