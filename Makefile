# The version in .python-version, or else a later one. Those are tried from /, since here pyenv allows no other.
FOUND := -c 'import sys; assert sys.version_info >= (3, 14); print(sys.executable)'
PYTHON ?= $(or $(shell { python$$(cat .python-version) $(FOUND) || { cd /; python3 $(FOUND) || python3.15 $(FOUND); }; } 2>/dev/null), \
	$(error segtool needs Python 3.14 or later; install it, or name it with PYTHON=PATH))
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow test-pretrained lint benchmarks clean

demo: $(VENV)/.product
	$(BIN)/segtool wavelet-em samples/coffee.png --labels samples/coffee_strokes.png --connected -o demo-out/wavelet-em
	$(BIN)/segtool wavelet-em samples/phantom.tif samples/galaxies.png -o demo-out/wavelet-em
	$(BIN)/segtool dp-mrf samples/phantom.tif samples/coffee.png -o demo-out/dp-mrf
	$(BIN)/segtool hdp samples/collection -c configs/hdp-categories.yaml -o demo-out/hdp
	$(BIN)/segtool report demo-out

test: $(VENV)/.tests
	$(BIN)/python -m pytest -q -n auto --dist loadfile -m "not slow"

test-slow: $(VENV)/.tests
	$(BIN)/python -m pytest -q -n auto --dist loadfile -m slow

# torch is large, so it has an environment of its own, and `make test` never sees it.
test-pretrained: $(VENV)/pretrained/.ready
	SEGTOOL_TEST_NETWORK=1 $(VENV)/pretrained/bin/python -m pytest -q tests/features/test_network.py

lint: $(VENV)/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

benchmarks: $(VENV)/.product
	$(BIN)/python -m pip install -q --only-binary :all: --no-binary PyMaxflow -e ".[benchmarks]"
	$(BIN)/python benchmarks/run.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --only-binary :all: -e .
	$(BIN)/python -m compileall -q segtool
	touch $@

$(VENV)/.tests: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --only-binary :all: -e ".[test,lint]"
	$(BIN)/python -m compileall -q segtool
	touch $@ $(VENV)/.product

$(VENV)/pretrained/.ready: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q --no-compile --only-binary :all: -e ".[pretrained]" hypothesis pytest
	touch $@

clean:
	rm -rf $(VENV) demo-out samples/sweep
