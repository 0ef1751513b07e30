PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo lint quick test floors bench soak lock

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	$(BIN)/skewgate demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# test_bench.py measures a real nginx.
quick: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal tests/unit tests/wire --ignore tests/wire/test_bench.py

test: lint
	PYTHONHASHSEED=0 $(BIN)/pytest --numprocesses 2 --dist loadfile

floors: install
	$(BIN)/python -m tools.floors

bench: install
	$(BIN)/python -m benchmarks $(if $(BASELINE),--baseline $(BASELINE))

soak: install
	$(BIN)/python -m tests.soak
	$(BIN)/python -m tests.soak.scale
	$(BIN)/python -m tests.soak.audit
	$(BIN)/python -m tests.laws

lock:
	rm -rf build/lock && $(PYTHON) -m venv build/lock
	build/lock/bin/pip install --quiet -e '.[dev]'
	{ head -n 1 constraints.txt; build/lock/bin/pip freeze --exclude-editable; } > build/lock/new
	mv build/lock/new constraints.txt
