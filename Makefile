PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := $(VENV)-oldest

.PHONY: demo test test-oldest test-install lint clean

demo: $(VENV)/.runtime
	$(BIN)/ogive demo

test: lint
	$(BIN)/pytest -q -n 2

# The tests on the lowest versions that pyproject.toml allows. TESTS holds pytest's arguments.
# Old libraries call what newer ones have deprecated, so those warnings are no errors here.
TESTS ?= -n 2
test-oldest: $(OLDEST)/.dev
	$(OLDEST)/bin/pytest -q -W ignore::DeprecationWarning $(TESTS)

# A new user's first commands, from a wheel and from a git URL of the last commit.
test-install:
	$(PYTHON) tools/check_install.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV) $(OLDEST)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[dev]'
	touch $@ $(VENV)/.runtime

$(OLDEST)/.dev: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	$(PYTHON) tools/oldest_versions.py > $(OLDEST)/constraints.txt
	$(OLDEST)/bin/python -m pip install --quiet --disable-pip-version-check \
		-c $(OLDEST)/constraints.txt -e '.[dev]'
	touch $@
