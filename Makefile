PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-weights test-label label benchmark weights

demo: .venv/ready
	$(BIN)/brats-bundles demo demo

test: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-weights: .venv/ready
	VAL_CASES=14 $(BIN)/pytest tests/test_weights.py

# make label STORE=folder/from/datastore: a MONAI Label server, in an environment of its own.
label: .venv-label/ready
	.venv-label/bin/brats-bundles label "$(STORE)" $(OPTIONS)

test-label: .venv-label/ready
	.venv-label/bin/pytest tests/label

# make benchmark DATA=folder/of/labelled/studies; without DATA, it uses synthetic phantoms.
benchmark: .venv/ready
	$(BIN)/brats-bundles benchmark $(if $(DATA),"$(DATA)")

# make -j2 weights DATA=folder/of/labelled/studies: train both bundles on from their shipped weights, by the release
# recipe. It resumes if stopped, and leaves each result in float16 as $(RUNS)/<model>.pt.
MINUTES ?= 20
RUNS ?= output/release
OPTIONS ?=
# Set RUN_PYTHON to use an environment that has PyTorch for your GPU, in place of .venv.
RUN_PYTHON ?= $(BIN)/python
READY := $(if $(filter $(BIN)/python,$(RUN_PYTHON)),.venv/ready)
weights: weights-measegnet weights-residual_se

weights-%: $(READY)
	$(RUN_PYTHON) -m monai.bundle run training --dataset_dir "$(DATA)" --output_dir "$(RUNS)/$*" \
		--config_file "['$*_bundle/configs/train.json','$*_bundle/configs/train_release.json']" \
		--finetune true --minutes $(MINUTES) $(OPTIONS)
	$(RUN_PYTHON) -c "import sys, torch; torch.save({k: v.half() for k, v in torch.load(sys.argv[1]).items()}, sys.argv[2])" \
		"$(RUNS)/$*/model.pt" "$(RUNS)/$*.pt"

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# MONAI Label needs torchvision, which must match torch.
.venv-label/ready: pyproject.toml
	$(PYTHON) -m venv .venv-label
	.venv-label/bin/pip install --quiet torch==2.14.1 torchvision==0.29.1
	.venv-label/bin/pip install --quiet --editable ".[label]" hypothesis pytest
	.venv-label/bin/pip install --quiet --no-deps monailabel==0.8.5
	touch $@
