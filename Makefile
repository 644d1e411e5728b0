PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# These need a server or another environment; .ci/run provides them.
WITHOUT_SERVERS := not postgres and not ray and not browser and not real_model and not newer_python
# Tests start hundreds of processes, which would each compile their libraries afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check bench

demo: $(VENV)/.demo
	$(BIN)/python examples/demo/launch.py

test: $(VENV)/.dev
	$(BIN)/pytest -n 2 -m "$(WITHOUT_SERVERS)"

check: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m benchmarks $(ONLY)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.demo: EXTRAS :=
$(VENV)/.dev $(VENV)/.bench: EXTRAS := [all]
$(VENV)/.%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".$(EXTRAS)" --group $*
	touch $@
