# Each target builds the virtual environment that it needs. To choose the interpreter: make demo PYTHON=python3.13
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-docs test-system test-contract test-slow test-install tutorials lint clean

demo: $(VENV)/has-package
	$(BIN)/bayesembed demo

test: $(VENV)/has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

test-docs: $(VENV)/has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal -m docs

test-system: $(VENV)/has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -rs -n 2 --dist worksteal -m 'system and not slow'

test-contract: $(VENV)/has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal -m contract

test-slow: $(VENV)/has-test
	$(BIN)/pytest -m slow

test-install: $(VENV)/has-test
	$(BIN)/pytest -n 2 -m install

tutorials: $(VENV)/has-test
	$(BIN)/python tutorials/execute.py tutorials/*.ipynb

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-package: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/has-test $(VENV)/has-lint: $(VENV)/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@ $(VENV)/has-package
