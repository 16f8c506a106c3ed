# Each target builds the virtual environment that it needs. To choose the interpreter: make demo PYTHON=python3.13
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-docs test-system test-slow test-install lint clean

demo: .venv/has-package
	$(BIN)/bayesembed demo

test: .venv/has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

test-docs: .venv/has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal -m docs

test-system: .venv/has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -rs -n 2 --dist worksteal -m system

test-slow: .venv/has-test
	$(BIN)/pytest -m slow

test-install: .venv/has-test
	$(BIN)/pytest -n 2 -m install

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: set PYTHON.")'
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-test .venv/has-lint: .venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@ .venv/has-package
