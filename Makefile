PYTHON ?= python3
NEWER_PYTHON ?= 3.13
DATA ?= ../shared/data
BIN := .venv/bin
UV := $(CURDIR)/$(BIN)/uv
INSTALL := $(UV) pip install --quiet -c $(CURDIR)/constraints.txt
SCRATCH := scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT
CORE_TESTS := tests/api/test_forecasting.py tests/api/test_frames.py \
	tests/hospitals tests/recommend/test_ranking.py tests/formats/test_formats.py tests/web/test_small_counts.py

# With this set, as it is on many CI machines, every process would compile every module that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test kernels lint test-wheel test-git bench reference constraints

demo: .venv/.core
	$(BIN)/carecast demo

# With worksteal each worker takes a long run of neighbouring tests, so few fixtures are built twice.
test: lint kernels
	$(BIN)/pytest -q -n 2 --dist worksteal

# Once, or both of pytest's workers would compile each kernel, and a server would keep its test waiting.
kernels: .venv/.test
	$(BIN)/carecast compile

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Install with no extras outside the checkout, as a user would, and run the demo.
test-wheel: $(BIN)/uv
	$(SCRATCH) && $(UV) build --quiet --wheel -o "$$scratch" && cd "$$scratch" && \
	$(UV) venv --quiet --python $(CURDIR)/$(BIN)/python && $(INSTALL) --python .venv ./*.whl && \
	.venv/bin/carecast demo --no-serve >/dev/null && .venv/bin/python $(CURDIR)/tests/installed.py

# The same from the last commit's git URL on a newer Python, and then the quick core of the tests.
test-git: $(BIN)/uv
	$(SCRATCH) && cd "$$scratch" && $(UV) venv --quiet --python $(NEWER_PYTHON) && \
	$(INSTALL) --python .venv "git+file://$(CURDIR)" && .venv/bin/carecast demo --no-serve >/dev/null && \
	$(INSTALL) --python .venv pytest hypothesis pandas httpx2 && cd $(CURDIR) && \
	"$$scratch"/.venv/bin/pytest -q -p no:cacheprovider $(CORE_TESTS)

# Every benchmark, or those named in ONLY. Their tables go to build/benchmarks/.
bench: .venv/.test
	$(BIN)/python -m benchmarks $(DATA) $(ONLY)

reference: .venv/.core
	$(BIN)/python docs/reference/generate.py

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --no-header --no-annotate --python-version 3.11 \
		--all-extras pyproject.toml -o constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python -e .
	$(BIN)/carecast compile
	touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python -e ".[test]"
	touch $@
