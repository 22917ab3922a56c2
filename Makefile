PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test benchmark

demo: .venv/ready
	$(BIN)/brats-bundles demo demo

test: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

# make benchmark DATA=folder/of/labelled/studies; without DATA, it uses synthetic phantoms.
benchmark: .venv/ready
	$(BIN)/brats-bundles benchmark $(if $(DATA),"$(DATA)")

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
