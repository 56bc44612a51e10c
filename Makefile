PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder

# pip compiles nothing, so Python must keep the bytecode of what it imports, also where a container turns that off.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo setup check test test-long lint benchmark

demo: .venv/installed
	$(BIN)/rarefeat demo --out demo

setup: .venv/installed-dev

check: lint
	$(PYTEST) -m "not slow"

test: lint
	$(PYTEST) -m "not long"

test-long: setup
	$(PYTEST) -m long

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: setup
	$(INSTALL) '.[benchmark]'
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev,dask,spark]'
	touch .venv/installed $@
