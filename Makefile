PYTHON ?= python3
# On a machine with a GPU, `make bench` installs for it and measures its profile.
ifneq ($(and $(filter bench,$(MAKECMDGOALS)),$(shell nvidia-smi -L 2>/dev/null | grep '^GPU')),)
CONFIG ?= deploy/profiles/gpu.yaml
REQUIREMENTS ?= gpu
endif
CONFIG ?= config.yaml
# Everything for the CPU, test tools included. On a GPU machine: make serve REQUIREMENTS=gpu CONFIG=...
REQUIREMENTS ?= dev

BIN := .venv/bin
UV := UV_SYSTEM_CERTS=1 $(BIN)/uv
UV_VERSION := 0.13.15
INSTALLED := .venv/installed-$(REQUIREMENTS)
COMPILE := $(UV) pip compile --quiet --generate-hashes --no-header --python-version 3.11
LOCK := $(COMPILE) pyproject.toml
SITE = $$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')

.PHONY: serve setup test test-fast test-gpu-path lint bench lock
.PRECIOUS: .venv/gpu-path/%/installed

serve: $(INSTALLED)
	@exec $(BIN)/railbed serve --config "$(CONFIG)"

setup: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/pytest --ignore tests/gpu_path

test-fast: $(INSTALLED)
	$(BIN)/pytest -m "not engine and not slow" --numprocesses 2 --dist loadfile

# The interpreter uses one core, so the releases run side by side.
test-gpu-path: $(INSTALLED)
	$(MAKE) --jobs=2 --keep-going --output-sync test-gpu-path-0.32 test-gpu-path-0.36

test-gpu-path-%: .venv/gpu-path/%/installed
	$(BIN)/pytest tests/gpu_path -k $*

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: $(INSTALLED)
	$(BIN)/python -m bench.compare $(if $(filter-out config.yaml,$(CONFIG)),--config "$(CONFIG)") $(ARGS)

lock: $(BIN)/uv
	$(LOCK) --extra cpu --group dev --overrides requirements/overrides-cpu.txt -o requirements/dev.txt
	$(LOCK) --extra cpu --overrides requirements/overrides-cpu.txt -c requirements/dev.txt -o requirements/cpu.txt
	$(LOCK) --extra gpu -o requirements/gpu.txt
	printf '%s\n' vllm==0.32.0 | $(COMPILE) --no-deps - -o requirements/gpu-path-0.32.txt
	printf '%s\n' vllm==0.36.0 xgrammar==0.2.9 meteorjson | $(COMPILE) --no-deps - -o requirements/gpu-path-0.36.txt

$(BIN)/uv:
	$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit("Railbed needs Python 3.11 to 3.13: set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv==$(UV_VERSION)

# Bytecode is compiled now, or every process of the server may pay for it at every start.
# The .pth file gives a plain `serve run` the environment that `railbed serve` sets for Ray.
$(INSTALLED): requirements/$(REQUIREMENTS).txt pyproject.toml deploy/serve_command.pth | $(BIN)/uv
	$(UV) pip install --python .venv --no-deps --require-hashes --compile-bytecode -r $<
	$(UV) pip install --python .venv --no-deps --quiet --editable .
	cp deploy/serve_command.pth "$(SITE)/zz_railbed.pth"
	touch $@

# For tests only: an official release of vLLM, with the CPU build's kernels in the place of CUDA's.
.venv/gpu-path/%/installed: requirements/gpu-path-%.txt | $(INSTALLED)
	rm -rf $(@D)
	$(UV) pip install --python .venv --target $(@D) --no-deps --require-hashes --compile-bytecode -r $<
	cp "$(SITE)"/vllm/_C*.so $(@D)/vllm/
	touch $@
