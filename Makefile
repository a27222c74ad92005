# Each target sets up what it needs in .venv, at the versions in constraints.txt.
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt

.PHONY: serve demo test lint benchmark evidently constraints

serve demo: .venv/serving
	$(BIN)/evenhand $@ $(ARGS)

# Most tests wait on a server, so three processes fill two cores. `ARGS="-n 0"` runs them in one.
test: .venv/dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/benchmark
	$(BIN)/python -m benchmarks.serving $(ARGS)

evidently: .venv/evidently/installed

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --upgrade \
		--python-version $(VERSION) --no-header --no-annotate --output-file constraints.txt

.venv/serving: pyproject.toml constraints.txt .python-version | $(BIN)/uv
	$(INSTALL) --editable ".[heic]"
	@touch $@

.venv/dev .venv/benchmark: pyproject.toml constraints.txt .python-version | $(BIN)/uv
	$(INSTALL) --editable ".[$(@F)]"
	@touch $@

# A peer of the detection benchmark. It has an environment of its own, as it needs an older pandas.
.venv/evidently/installed: Makefile .python-version | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python evidently==0.7.23 "pandas<3"
	@touch $@

$(BIN)/uv: .python-version
	@$(PYTHON) --version 2>&1 | grep -q "^Python $(VERSION)\." || \
		{ echo "Evenhand needs Python $(VERSION). If yours has another name: make PYTHON=PATH"; exit 1; }
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	@touch $@
