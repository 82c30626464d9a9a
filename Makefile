# Each target does its own set-up. All it needs is Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo quick test recipes boot soak lint docs bundle models bench-tools constraints

demo: $(VENV)/.train
	$(BIN)/edge-agent demo

# What needs no server, browser or full training.
quick: $(VENV)/.dev
	$(BIN)/pytest --quiet tests/core tests/networks/test_kernels.py tests/config tests/storage tests/docs tests/stored/test_replays.py

# Three workers share the cores, and a BLAS thread that waits for a core spins on it.
test: export OMP_NUM_THREADS := 1
test: export OPENBLAS_NUM_THREADS := 1
test: $(VENV)/.dev
	tests/peers/install.sh
	$(BIN)/python -m tests.warm_up
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(TESTS)

# The manual's Node-RED and Telegraf recipes. Node-RED takes over a minute to install, and Telegraf must be on the PATH.
recipes: $(VENV)/.dev
	tests/peers/install.sh
	$(BIN)/pytest tests/recipes/gateways.py

# The bundle on a booted systemd, in a container and a virtual machine. It needs root, and names the packages it lacks.
boot: $(VENV)/.dev
	nice $(BIN)/pytest --verbose --exitfirst --capture=no tests/deployment/booted/first_install.py tests/deployment/booted/upgrade_and_power_cut.py

# Faults by the thousand: on a virtual clock, through a simulated year, and against real servers. About half an hour.
soak: $(VENV)/.dev
	tests/peers/install.sh
	$(BIN)/python -m benchmarks.soak simulated
	$(BIN)/python -m benchmarks.soak year
	$(BIN)/python -m benchmarks.soak real

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/python docs/generate.py

bundle: $(VENV)/pyvenv.cfg
	$(BIN)/python deploy/bundle.py

models: $(VENV)/.dev
	PATH="$(BIN):$$PATH" models/rebuild.sh

bench-tools: $(VENV)/.dev
	$(INSTALL) ".[train,bench]"

# Pin the newest versions that pyproject.toml allows.
constraints:
	rm -rf build/constraints
	$(PYTHON) -m venv build/constraints
	build/constraints/bin/pip install --quiet ".[train,dev,bench,fuzz]"
	build/constraints/bin/pip list --format freeze --exclude edge-agent --exclude pip --exclude setuptools > constraints.txt

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

# The demo's story ends with a retraining.
$(VENV)/.train: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt
	@echo "Installing edge-agent with its train extra into $(VENV)"
	$(INSTALL) ".[train]"
	@touch $@

$(VENV)/.dev: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt
	@echo "Installing edge-agent with its train and dev extras into $(VENV)"
	$(INSTALL) ".[train,dev]"
	@touch $@ $(VENV)/.train
