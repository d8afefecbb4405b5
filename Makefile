PYTHON ?= python3
BIN := .venv/bin
# Targets carry the version, so that starting with another Python makes the environment anew.
VERSION := $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_python_version())')
HAS := .venv/$(VERSION)-has
# Some systems ship venv without ensurepip, so the system's own pip fills the environment.
INSTALL := $(PYTHON) -m pip --python $(BIN)/python install --quiet pip --editable

.PHONY: demo test test-training bench weights

demo: $(HAS)-fastsr
	$(BIN)/fastsr demo --overwrite

test: $(HAS)-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# Apart from `test`, since PyTorch can be a download of several GB.
test-training: $(HAS)-test $(HAS)-train
	$(BIN)/pytest tests/test_training.py

bench: $(HAS)-bench
	$(BIN)/python -m bench

weights: $(HAS)-train
	$(BIN)/python -m training "$(or $(PHOTOS),$(error name a folder of photographs: make weights PHOTOS=folder))"

$(HAS)-fastsr: pyproject.toml | $(BIN)/python$(VERSION)
	$(INSTALL) .
	touch $@

$(HAS)-test $(HAS)-bench $(HAS)-train: $(HAS)-%: pyproject.toml | $(BIN)/python$(VERSION)
	$(INSTALL) ".[$*]"
	touch $@

$(BIN)/python$(VERSION):
	$(PYTHON) -m venv --clear --without-pip .venv
