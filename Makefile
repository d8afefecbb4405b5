PYTHON ?= python3
BIN := .venv/bin
# Named by its version, so that starting with another Python makes the environment anew.
INTERPRETER := $(BIN)/python$(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_python_version())')
# Some systems ship venv without ensurepip, so the system's own pip fills the environment.
INSTALL := $(PYTHON) -m pip --python $(BIN)/python install --quiet pip --editable

.PHONY: demo test bench

demo: .venv/has-fastsr
	$(BIN)/fastsr demo --overwrite

test: .venv/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest

bench: .venv/has-bench
	$(BIN)/python -m bench

.venv/has-fastsr: pyproject.toml $(INTERPRETER)
	$(INSTALL) .
	touch $@

.venv/has-test .venv/has-bench: .venv/has-%: pyproject.toml $(INTERPRETER)
	$(INSTALL) ".[$*]"
	touch $@

$(INTERPRETER):
	$(PYTHON) -m venv --clear --without-pip .venv
