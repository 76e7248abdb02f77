PYTHON ?= python3
CONFIG ?= config.yaml
# Everything for the CPU, test tools included. On a GPU machine: make serve REQUIREMENTS=gpu CONFIG=...
REQUIREMENTS ?= dev

BIN := .venv/bin
UV := UV_SYSTEM_CERTS=1 $(BIN)/uv
UV_VERSION := 0.13.15
INSTALLED := .venv/installed-$(REQUIREMENTS)
LOCK := $(UV) pip compile --quiet --generate-hashes --no-header --python-version 3.11 pyproject.toml

.PHONY: serve setup test test-fast lint bench lock

serve: $(INSTALLED)
	@exec $(BIN)/railbed serve --config "$(CONFIG)"

setup: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/pytest

test-fast: $(INSTALLED)
	$(BIN)/pytest -m "not engine"

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: $(INSTALLED)
	$(BIN)/python -m bench.compare $(ARGS)

lock: $(BIN)/uv
	$(LOCK) --extra cpu --group dev --overrides requirements/overrides-cpu.txt -o requirements/dev.txt
	$(LOCK) --extra cpu --overrides requirements/overrides-cpu.txt -c requirements/dev.txt -o requirements/cpu.txt
	$(LOCK) --extra gpu -o requirements/gpu.txt

$(BIN)/uv:
	$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit("Railbed needs Python 3.11 to 3.13: set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv==$(UV_VERSION)

# Bytecode is compiled now, or every process of the server may pay for it at every start.
# The .pth file gives a plain `serve run` the environment that `railbed serve` sets for Ray.
$(INSTALLED): requirements/$(REQUIREMENTS).txt pyproject.toml | $(BIN)/uv
	$(UV) pip install --python .venv --no-deps --require-hashes --compile-bytecode -r $<
	$(UV) pip install --python .venv --no-deps --quiet --editable .
	cp deploy/serve_command.pth "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/zz_railbed.pth"
	touch $@
