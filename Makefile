PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup --no-loadscope-reorder

.PHONY: install demo quick test test-peers lint format bench accelerator

install: $(VENV)/.installed

demo: $(VENV)/.installed
	$(BIN)/glossax demo

# Compiled programs are kept in build/, so a second check is faster.
quick: lint
	JAX_COMPILATION_CACHE_DIR="$(CURDIR)/build/compiled" $(PYTEST) --ignore=tests/peers -m "not slow"

test: lint
	$(PYTEST) --ignore=tests/peers

# Against transformers, torch, the official UD scorer and real hub models. These compile as a user's run does.
test-peers: $(VENV)/.peers
	XLA_FLAGS="$$XLA_FLAGS" $(PYTEST) tests/peers

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

format: $(VENV)/.installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# For example: make bench FLAGS="--treebank=train.conllu --jobs finetune predict"
bench: $(VENV)/.peers
	$(BIN)/python benchmarks/commands.py $(FLAGS)

# In the active environment if that has glossax, as on a GPU or TPU machine; otherwise in $(VENV).
accelerator:
	@if $(PYTHON) -I -c 'import importlib.metadata as m; m.version("glossax")' 2>/dev/null; then python=$(PYTHON); \
	else $(MAKE) install || exit; python=$(BIN)/python; fi; $$python benchmarks/accelerator.py $(FLAGS)

$(VENV)/.installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "The pinned versions need Python 3.11 to 3.14: set PYTHON=, or use pip install .")'
	@$(PYTHON) -c 'import platform, sys; sys.exit((platform.system(), platform.machine()) == ("Darwin", "x86_64") and "JAX has no build for Intel Macs. On Apple silicon, set PYTHON= to an arm64 Python")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	@echo "Installing into $(VENV), which takes a few minutes the first time."
	$(PIP) --requirement requirements.txt --editable .
	touch $@

$(VENV)/.peers: $(VENV)/.installed requirements-peers.txt
	$(PIP) --constraint requirements.txt --requirement requirements-peers.txt
	touch $@
