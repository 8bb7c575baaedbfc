PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test campaign lint lab notebooks test-browser

demo: $(VENV)/.base
	$(BIN)/qpforms check

test: $(VENV)/.dev $(VENV)/.notebook $(VENV)/.dask
	$(BIN)/pytest

campaign: $(VENV)/.dev
	$(BIN)/python -m tests.campaign

lint: $(VENV)/.dev $(VENV)/.notebook $(VENV)/.dask
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports

# --allow-root is for containers. The server still listens on loopback alone, behind a token.
lab: $(VENV)/.notebook
	$(BIN)/jupyter-lab --allow-root notebooks/1-tour.ipynb

notebooks: $(VENV)/.notebook
	$(BIN)/python notebooks/refresh.py

test-browser: $(VENV)/.dev $(VENV)/.notebook $(VENV)/.browser
	$(BIN)/pytest tests/browser

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# One stamp for each extra: $(VENV)/.dev installs ".[dev]".
$(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
