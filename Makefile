PYTHON ?= python$(shell cat .python-version)
BIN := $(CURDIR)/.venv/bin
DEMO := outputs/demo-$(shell date +%Y%m%d-%H%M%S)
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-unit test-gpu lint reference install

demo: install
	"$(BIN)/python" train.py experiment=demo output_dir=$(DEMO)
	"$(BIN)/pcc" encode $(DEMO)/validation/cloud0.ply $(DEMO)/cloud0.pcc --model $(DEMO)/model.safetensors
	"$(BIN)/pcc" decode $(DEMO)/cloud0.pcc $(DEMO)/decoded.ply --model $(DEMO)/model.safetensors
	"$(BIN)/pcc" metrics $(DEMO)/validation/cloud0.ply $(DEMO)/decoded.ply

test: install
	"$(BIN)/python" -m pytest

test-unit: install
	"$(BIN)/python" -m pytest tests/unit -m "not slow"

# Uses .venv if there is one, else the `python` on PATH. The timings run even if a test fails.
test-gpu: export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))
test-gpu:
	python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch finds no CUDA device')"
	status=0; \
	OMP_NUM_THREADS=2 python -m pytest -m cuda -n auto --maxprocesses 12 --dist loadgroup --tb short \
		tests || status=1; \
	python benchmarks/gpu.py $(CLOUD) && exit $$status

lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

reference: install
	"$(BIN)/python" docs/generate_reference.py

install: .venv/installed

.venv/installed: pyproject.toml
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --editable ".[dev]"
	touch $@
