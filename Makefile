# Each target sets up what it needs in $(VENV): on a sourced ROS 2 if there is one, with the ROS wheels otherwise.
VENV ?= .venv
PYTHON ?= python3
SETUP = PYTHON="$(PYTHON)" bash scripts/setup_venv.sh "$(VENV)"
BIN = "$(VENV)"/bin

.PHONY: help install dev demo test lint

help:
	@echo "make demo     play the sample through the live nodes, score it and save a film"
	@echo "make test     run the tests"
	@echo "make lint     check style, types and layers"
	@echo "make install  only set up $(VENV); 'make dev' adds the rig and the tools"

install:
	@$(SETUP)

dev:
	@$(SETUP) dev rig

demo: install
	$(BIN)/realissim demo

# A sourced ROS brings pytest plugins that were written for an older pytest.
test: dev
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(BIN)/python -m pytest $(PYTEST_ARGS)

lint: dev
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports
