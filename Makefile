# Each target sets up what it needs in .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt

.PHONY: serve demo test lint benchmark constraints

serve demo: .venv/serving
	$(BIN)/evenhand $@ $(ARGS)

test: .venv/dev
	$(BIN)/pytest $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/benchmark
	$(BIN)/python -m benchmarks.serving $(ARGS)

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --extra benchmark --universal \
		--python-version 3.11 --no-header --no-annotate --output-file constraints.txt

.venv/serving: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/dev .venv/benchmark: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[$(@F)]"
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Evenhand needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
