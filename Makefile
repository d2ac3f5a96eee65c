PYTHON ?= python$(shell cat .python-version)
SERVICES ?= .services
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test integration benchmark lint install install-dev

demo: install
	$(BIN)/cohortline demo

test: install-dev
	$(BIN)/python -m pytest

integration: install-dev $(SERVICES)/bin/weed
	SERVICES=$(SERVICES) $(BIN)/python -m pytest tests/integration

$(SERVICES)/bin/weed:
	@command -v micromamba >/dev/null || { echo "This needs micromamba, to install Postgres and SeaweedFS."; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(SERVICES)) --channel conda-forge postgresql seaweedfs

benchmark: install-dev
	$(BIN)/python -m benchmarks $(PARTS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: .venv/base-installed
install-dev: .venv/dev-installed

$(BIN)/python:
	@command -v $(PYTHON) >/dev/null || { echo "This needs $(PYTHON). See Start in README.md."; exit 1; }
	$(PYTHON) -m venv .venv

.venv/base-installed: pyproject.toml requirements.txt constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/dev-installed: pyproject.toml requirements.txt constraints.txt | $(BIN)/python
	$(INSTALL) ".[spark,airflow,jieba,postgres,dev]"
	@touch $@ .venv/base-installed
