# Each target sets up .venv on first use.
PYTHON ?= python3
BIN := .venv/bin
LIBRARY := .venv/.library
READY := .venv/.installed
# These would install TensorFlow. The dev extra has what else they import.
WITHOUT_TENSORFLOW := "gpflow~=2.11.2" "keras-hub~=0.32.0"
CORPUS := tests/conformance/run.py

.PHONY: example test test-3.14 lint conformance conformance-gpu benchmark gpu docs platforms

example: $(LIBRARY)
	$(BIN)/python examples/mnist.py $(ARGS)

test: $(READY)
	$(BIN)/pytest -q -n auto $(ARGS)

# The layers that lean most on Python's internals, on the newest Python that is supported.
test-3.14: .venv-3.14/.installed
	.venv-3.14/bin/pytest -q -n auto tests/core tests/tracing $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Results recorded from TensorFlow. Both tiers run, or most cases would never meet the compiler.
conformance: $(READY)
	$(BIN)/python $(CORPUS)
	EAGERFLOW_COMPILE=always $(BIN)/python $(CORPUS)

conformance-gpu: $(READY)
	EAGERFLOW_EMULATED_GPU=1 $(BIN)/python $(CORPUS)

# AArch64, an x86 without AVX, Windows and the lowest versions. See docs/platforms.md.
platforms: $(LIBRARY)
	$(BIN)/python tools/platforms.py $(ARGS)

benchmark: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

# On a machine with a card.
gpu: $(READY)
	$(BIN)/pip install -q -e ".[gpu]"
	$(BIN)/python -m benchmarks.gpu.check

docs: $(READY)
	$(BIN)/python tools/coverage_page.py
	$(BIN)/python tools/reference_page.py

$(LIBRARY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[dev]"
	$(BIN)/pip install -q --no-deps $(WITHOUT_TENSORFLOW)
	touch $@ $(LIBRARY)

# Without a python3.14 on the path, micromamba takes one from conda-forge.
.venv-3.14/.installed: pyproject.toml
	python3.14 -m venv .venv-3.14 2>/dev/null || \
	  micromamba create -y -q -p "$(CURDIR)/.venv-3.14" -c conda-forge python=3.14 pip
	.venv-3.14/bin/python -m pip install -q -e ".[testing]" einops pytest pytest-xdist
	touch $@
