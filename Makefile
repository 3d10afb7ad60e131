PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/has-all
	$(BIN)/python -u examples/demo.py

test: .venv/has-dev
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy examples
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.PRECIOUS: .venv/has-%
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --editable '.[$*]'
	touch $@
