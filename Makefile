PYTHON ?= python$(shell cat .python-version)
SERVICES ?= .services
OLDEST ?= .oldest
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test integration oldest benchmark lint install install-dev

demo: install
	$(BIN)/cohortline demo

# Two files at a time, so idle threads must sleep and not spin.
test: install-dev
	OMP_WAIT_POLICY=PASSIVE $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

integration: install-dev $(SERVICES)/bin/weed
	SERVICES=$(SERVICES) $(BIN)/python -m pytest tests/integration

$(SERVICES)/bin/weed:
	@command -v micromamba >/dev/null || { echo "This needs micromamba, to install Postgres and SeaweedFS."; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(SERVICES)) --channel conda-forge postgresql seaweedfs

oldest: install-dev $(SERVICES)/bin/weed $(OLDEST)/installed
	SERVICES=$(SERVICES) OLDEST=$(OLDEST) $(BIN)/python -m pytest tests/integration/test_platforms.py

# A cluster like EMR 7's, and a worker like MWAA's.
$(OLDEST)/installed: pyproject.toml requirements.txt
	micromamba create --quiet --yes --prefix $(abspath $(OLDEST))/spark --channel conda-forge python=3.11 pip openjdk=17
	$(OLDEST)/spark/bin/python -m pip install --quiet "pyspark==3.5.*"
	$(OLDEST)/spark/bin/python -m venv $(OLDEST)/airflow
	$(OLDEST)/airflow/bin/pip install --quiet "apache-airflow==3.3.*" --editable ".[airflow,aws]"
	@touch $@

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
	$(INSTALL) ".[spark,airflow,aws,jieba,transformer,postgres,dev]"
	@touch $@ .venv/base-installed
