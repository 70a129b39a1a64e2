PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := setup.py pyproject.toml $(wildcard fastmeda/_native/*.pxi fastmeda/_native/*.pyx fastmeda/_native/*.h)

.PHONY: demo test lint bench bench-smoke sanitize

demo: $(VENV)/.built
	$(BIN)/fastmeda demo

test: $(VENV)/.built $(VENV)/.extra-test $(VENV)/.extra-network
	$(BIN)/python -m pytest -q -n auto

lint: $(VENV)/.built $(VENV)/.extra-lint $(VENV)/.extra-network
	PATH="$(abspath $(BIN)):$$PATH" ci/lint

sanitize: $(VENV)/.built $(VENV)/.extra-test
	ci/sanitize $(abspath $(BIN))/python

# These two variables would hold the peers' BLAS to an older processor's code.
bench: $(VENV)/.built $(VENV)/.peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m pytest -q bench --benchmark-autosave --benchmark-columns=min,median $(ARGS)

bench-smoke: $(VENV)/.built $(VENV)/.peers
	$(BIN)/python -m pytest -q bench --benchmark-disable

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: $(NATIVE) | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.extra-%: pyproject.toml | $(VENV)/.built
	$(BIN)/pip install -q $$($(BIN)/python ci/extra.py $*)
	touch $@

# cyvlfeat builds against VLFeat: on Debian, `apt-get install libvlfeat-dev`.
$(VENV)/.peers: $(VENV)/.extra-test $(VENV)/.extra-network $(VENV)/.extra-bench
	$(BIN)/pip install -q --no-build-isolation cyvlfeat
	touch $@
