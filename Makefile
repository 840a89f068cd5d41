# Each target sets up .venv on first use.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
CORPUS := ../shared/conformance/run.py

.PHONY: example test lint conformance benchmark docs

example: $(READY)
	$(BIN)/python examples/mnist.py $(ARGS)

test: $(READY)
	$(BIN)/pytest -q -n auto $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Results recorded from TensorFlow. Both tiers run, or most cases would never meet the compiler.
conformance: $(READY)
	$(BIN)/python $(CORPUS) $$(cat tests/conformance_areas.txt)
	EAGERFLOW_COMPILE=always $(BIN)/python $(CORPUS) $$(cat tests/conformance_areas.txt)

benchmark: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(READY)
	$(BIN)/python tools/coverage_page.py
	$(BIN)/python tools/reference_page.py

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
