PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# pip would compile on one core. Some packages ship files that do not compile, which is no fault.
COMPILE := $(BIN)/python -W ignore -m compileall -qq -j 0 .venv/lib st_subspace || true
# Or else each of the tests' many processes would compile pytest's plugins and our code again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint setup

demo: .venv/.core
	$(BIN)/python -m eval.demo

# Most tests cannot keep two threads busy, so two processes with one each finish sooner.
test: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

setup: .venv/.all

# torch goes first, so that pip settles on the tested build before anything else asks for it.
.venv/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) torch==2.13.0
	$(PIP) --editable .
	$(COMPILE)
	touch $@

.venv/.all: .venv/.core
	$(PIP) --editable ".[dev]"
	$(COMPILE)
	touch $@
