PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test test-slow lint benchmark gpu-check models pack-data screenshots

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/msumlp demo

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=MSUMLPSegment $(BIN)/lint-imports

test: lint
	MSUMLP_DATA=$(abspath $(DATA)) $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

test-slow: $(READY)
	MSUMLP_DATA=$(abspath $(DATA)) $(BIN)/pytest --quiet -m slow

build/nnunet/ready:
	$(PYTHON) -m venv build/nnunet
	build/nnunet/bin/pip install --quiet torch==2.14.1 nnunetv2==2.8.1
	touch $@

benchmark: $(READY) build/nnunet/ready
	$(BIN)/python benchmarks/speed.py $(DATA) --peer build/nnunet/bin/python

gpu-check:
	PYTHONPATH=MSUMLPSegment $(PYTHON) benchmarks/gpu.py

models:
	PYTHONPATH=MSUMLPSegment PYTHON=$(PYTHON) training/train_bundled.sh $(DATA) build/models

pack-data:
	mkdir -p build
	tar -cJf build/heart.tar.xz --exclude '*_4d.nii.gz' -C $(DATA) acdc
	tar -cJf build/others.tar.xz -C $(DATA) hippocampus busi

screenshots: $(READY)
	$(BIN)/python Resources/make_screenshots.py $(DATA)
