PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# By file, since the tests of one file often share a server.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder
# Packages are compiled as they are first imported, and the result must be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test quick soak lint

run: $(VENV)/installed
	$(BIN)/moorage up --demo $(ARGS)

test: $(VENV)/installed-libvirt lint
	$(PYTEST)
	MOORAGE_TEST_DATABASE=postgresql $(PYTEST) -m both_databases

quick: $(VENV)/installed
	$(PYTEST) --quick -q -rfE $(ARGS)

# The generated tests, for SCALE times as long and on a fresh seed.
SCALE ?= 10
ifndef SEED
soak: SEED := $(shell od -An -N3 -tu4 /dev/urandom | tr -d ' ')
endif
soak: export MOORAGE_TEST_SEED = $(SEED)
soak: export MOORAGE_TEST_SCALE = $(SCALE)
soak: $(VENV)/installed
	@echo "Seed $(SEED). To replay: make soak SEED=$(SEED) SCALE=$(SCALE)"
	$(PYTEST) -m "soak or hypothesis" $(ARGS) || { echo "To replay: make soak SEED=$(SEED) SCALE=$(SCALE)"; exit 1; }

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

$(VENV)/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-compile -r requirements.txt -e .
	touch $@

# libvirt-python builds against the system's libvirt. Without that, the tests that need it are skipped.
$(VENV)/installed-libvirt: $(VENV)/installed
	if pkg-config --exists libvirt 2>/dev/null; then \
		$(BIN)/pip install --quiet --disable-pip-version-check -e '.[libvirt]' && touch $@; fi
