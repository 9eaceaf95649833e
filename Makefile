PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest

.PHONY: demo test test-unit test-lowest lint bench

demo: .venv/.installed
	$(BIN)/toolplane demo $(DEMO_FLAGS)

test: .venv/.installed-dev
	$(BIN)/python -m tests.support.programs test
	$(BIN)/pytest --numprocesses auto $(TEST_FLAGS)

test-unit: .venv/.installed-dev
	$(BIN)/pytest tests/unit $(TEST_FLAGS)

test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/python -m tests.support.programs lowest
	$(LOWEST)/bin/pytest tests/dependencies $(TEST_FLAGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-dev
	$(BIN)/python -m tests.support.programs bench
	$(BIN)/python -m tests.benchmarks $(BENCH_FLAGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ToolPlane needs Python 3.11 or later; set PYTHON.")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.installed

$(LOWEST)/.installed: pyproject.toml constraints.txt tests/dependencies/lowest.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m tests.dependencies.lowest > $(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install --quiet --no-compile --requirement $(LOWEST)/pins.txt --editable .
	touch $@
