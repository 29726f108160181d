PYTHON ?= python3
BIN := .venv/bin
# pip takes this torch unless told otherwise. Any release from 2.11 on will do.
TORCH ?= torch==2.13.0

.PHONY: serve setup test lint test-gpu

serve: .venv/.base
	$(BIN)/gad-yolo serve $(ARGS)

setup: .venv/.dev

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# In an environment of its own, since onnxruntime-gpu and onnxruntime overwrite each other.
test-gpu: .venv/gpu/.installed
	.venv/gpu/bin/pytest tests/service/backends/test_on_gpu.py $(ARGS)

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

# Only tests use libreyolo and trackers, whose dependencies would replace the headless OpenCV.
.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	$(BIN)/pip install --quiet --no-deps libreyolo==1.6.0 trackers==2.6.1
	touch $@

.venv/gpu/.installed: pyproject.toml
	$(PYTHON) -m venv .venv/gpu
	.venv/gpu/bin/pip install --quiet --editable ".[gpu]" torch safetensors faster-coco-eval lxml \
		matplotlib pytest hypothesis
	touch $@
