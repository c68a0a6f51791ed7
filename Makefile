PYTHON ?= python3
BIN := .venv/bin
SEEDS ?= 0 1 2 3 4
STATISTICAL := tests/bayes tests/kdtree tests/local tests/models tests/saving \
	tests/adapters/report tests/adapters/replaying/test_soft_sensor.py \
	tests/adapters/cli/test_monitor_command.py

# Many tests start Python afresh, and each would compile every module that it imports.
unexport PYTHONDONTWRITEBYTECODE
# The tests' workers already use every core.
test test-bounds test-seeds: export OMP_NUM_THREADS := 1

.PHONY: demo test test-bounds test-seeds lint figures

demo: .venv/installed
	$(BIN)/streamlwr replay replay_data/EWR.arrow --target temp \
		--features hour,humid,wind_dir,wind_speed,precip,pressure,visib

# Each worker would otherwise compile the same code for itself.
test: .venv/installed-dev
	$(BIN)/streamlwr compile
	$(BIN)/pytest -q -n 2 --ignore tests/local/test_fuzz.py

# Numba does not check array bounds unless it is told to.
test-bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n 2 tests/kdtree/test_store.py tests/local/adaptive/test_hard_cases.py \
		tests/local/test_fuzz.py -k "Machine or budget or batches or threads or glitch or fuzz or finite"

# Every seed runs, so that one failure does not hide another.
test-seeds: .venv/installed-dev
	$(BIN)/streamlwr compile
	failed=; for seed in $(SEEDS); do \
		STREAMLWR_SEED=$$seed $(BIN)/pytest -q -n 2 $(STATISTICAL) || failed="$$failed $$seed"; \
	done; test -z "$$failed" || { echo "Failed on seeds$$failed"; exit 1; }

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy --strict streamlwr adapters

figures: .venv/installed-dev
	cd docs/figures && for example in ../../examples/*.py; do ../../$(BIN)/python $$example; done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --no-compile -e ".[dev]"
	touch $@ .venv/installed
