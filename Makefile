PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs benchmark

demo: .venv/core
	$(BIN)/pessopt demo

test: .venv/test
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --nbmake

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy tests/typing
	$(BIN)/lint-imports

docs: .venv/docs
	$(BIN)/mkdocs build

benchmark: .venv/benchmark
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
