PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
INSTALL ?= $(PIP)
# Most tests cannot keep two threads busy, so two processes with one each finish sooner.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder
# Most files of a package are never imported, so Python compiles the rest when it first needs them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo table test test-all lint setup

demo: .venv/.core
	$(BIN)/python -m eval.demo

# The README's table. DATA=FOLDER reads local copies, and ROWS=... remakes only those.
table: setup
	$(BIN)/python -m eval.table $(if $(DATA),--data "$(DATA)") $(if $(ROWS),--rows $(ROWS))

test: setup
	$(PYTEST) -m "not slow"

test-all: setup
	$(PYTEST)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m eval.reference --check

setup: .venv/.all

# torch goes first, so that pip settles on the tested build before anything else asks for it.
.venv/.torch: constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) torch==2.13.0
	touch $@

.venv/.core: .venv/.torch pyproject.toml
	$(INSTALL) --editable .
	touch $@

.venv/.all: .venv/.torch pyproject.toml
	$(INSTALL) --editable ".[dev]"
	touch .venv/.core $@
