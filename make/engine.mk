# A real llama.cpp server with a 135M model, kept in .engine/. The first use downloads 500 MB, and
# test-engine 700 MB more, for a 350M model that can call tools.
#   make test-engine        check counts, cold starts, overflow, the forecast and a spot check
#   make engine [PORT=N]    just serve
#   make baseline           record results/baseline again, as needed when request bytes change
# For the last two, ENGINE_MODEL=smollm2-one-layer is many times faster, and writes nonsense.

PORT ?= 8080
ENGINE_MODEL ?= smollm2-135m
ENGINE_MODELS := $(foreach name,135m one-layer,.engine/models/smollm2-$(name)-q8_0.gguf)
ENGINE_SERVER := $(if $(shell command -v llama-server),,.engine/llama/bin/llama-server)
ENGINE := $(BIN)/python tests/engine/llama.py --model $(ENGINE_MODEL)

.PHONY: test-engine engine engine-files baseline

test-engine: engine-files .engine/models/granite-4.0-350m-q8_0.gguf
	$(BIN)/pytest -q -s tests/engine $(ARGS)

engine: engine-files
	@$(ENGINE) --port $(PORT)

# The old baseline goes only once the new one is whole.
baseline: engine-files
	rm -rf .engine/baseline
	$(ENGINE) -- $(BIN)/outlast run smoke --provider llama-cpp --base-url '{url}' \
		--model $(ENGINE_MODEL) --out .engine/baseline
	rm -rf results/baseline && mkdir -p results && mv .engine/baseline results/baseline

engine-files: .venv/installed $(ENGINE_SERVER) $(ENGINE_MODELS)

.engine/llama/bin/llama-server:
	@command -v micromamba >/dev/null || { echo "There is no llama-server on PATH. Install" \
		"llama.cpp, or install micromamba and this target will fetch it from conda-forge." >&2; exit 2; }
	micromamba create --yes --quiet --prefix '$(CURDIR)/.engine/llama' --channel conda-forge \
		'llama.cpp=9222=cpu*'

.engine/models/%-q8_0.gguf: | .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check gguf huggingface_hub
	$(BIN)/python tests/engine/to_gguf.py $@ $(if $(filter %-one-layer,$*),1)
