PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
OPENVINO_PIP := .venv/openvino/bin/python -m pip --quiet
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

test-all: setup .venv/openvino/.all
	$(PYTEST)
	.venv/openvino/bin/python -m pytest tests/test_openvino.py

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

# OpenVINO needs an older transformers than constraints.txt has, so it gets a second environment.
# It brings torchvision, which text models do not use, and which fails beside a CPU build of torch.
.venv/openvino/.all: .venv/.torch pyproject.toml
	$(PYTHON) -m venv .venv/openvino
	$(OPENVINO_PIP) install --no-compile torch==2.13.0
	$(OPENVINO_PIP) install --no-compile --editable ".[index,openvino]" torch==2.13.0 \
		optimum-intel==2.4.0 openvino==2026.4.1 transformers==5.15.1 \
		$(shell grep -E '^(sentence-transformers|lancedb|pytest|pytest-xdist|pytest-asyncio|hypothesis)==' constraints.txt)
	$(OPENVINO_PIP) uninstall --yes torchvision
	touch $@
