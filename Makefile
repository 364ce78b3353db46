PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint setup system samples vision

run: setup
	$(BIN)/terrablink view

test: setup
	$(BIN)/pytest -q --numprocesses=auto --maxprocesses=4 --dist=loadscope

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

samples: setup
	$(BIN)/python app/terrablink/samples/build.py
	$(BIN)/python -m terrablink.samples.pictures

# Only on request: torch is a large download.
vision: setup
	$(BIN)/python -m pip install -q -e '.[dev,vision]'

setup: .venv/installed

system:
	@sh .ci/system-libraries "$(PYTHON)"

.venv/installed: pyproject.toml | system
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Terrablink needs Python 3.11 or later. Run: make PYTHON=python3.12")'
	@echo "Installing Terrablink and its Python packages into .venv"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e '.[dev]'
	@$(BIN)/python -m compileall -q app
	@touch $@
