PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.installed
	$(BIN)/cobaya-run yaml/quickstart.yaml --force
	$(BIN)/cmblenslike plot chains/quickstart --output chains/quickstart.png --force

# One thread a test, since the tests already fill the cores.
test: .venv/.installed-for-tests
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadfile

lint: .venv/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-for-tests: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[test,lint]"
	touch $@
