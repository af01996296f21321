PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
# One thread a test, since the tests already fill the cores.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
# Quick tests that between them call every dependency.
QUICK_TESTS := tests/formats/test_sacc_file.py tests/maps/test_fits.py tests/maps/test_healpix.py \
	tests/plots/test_chains.py tests/sampling/test_theory.py tests/test_cli.py \
	tests/test_released_formats.py

.PHONY: demo test test-lowest lint docs reference

demo: .venv/.installed
	$(BIN)/cobaya-run yaml/quickstart.yaml --force
	$(BIN)/cmblenslike plot chains/quickstart --output chains/quickstart.png --force

test: .venv/.installed-for-tests
	$(ONE_THREAD) $(BIN)/pytest -q -n auto --dist loadfile

test-lowest: .venv/.installed-for-tests
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable ".[mpi]"
	$(BIN)/uv pip install --quiet --python $(LOWEST) hypothesis pytest pytest-xdist
	$(ONE_THREAD) $(LOWEST)/bin/pytest -q -n auto --dist loadfile --disable-warnings $(QUICK_TESTS)

lint: .venv/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.installed-for-docs
	rm -rf site/pages
	mkdir -p site/pages/chains
	cp -R README.md CHANGELOG.md docs site/pages
	cp chains/README.md site/pages/chains
	$(BIN)/mkdocs build --strict

reference: .venv/.installed
	for builder in forecast build join; do \
		$(BIN)/cmblenslike settings $$builder > docs/settings/$$builder.md; \
	done
	$(BIN)/typer cmblenslike.cli utils docs --name cmblenslike --title "The commands" > docs/commands.md

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-for-docs: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[docs]"
	touch $@

.venv/.installed-for-tests: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[test,lint]"
	touch $@
