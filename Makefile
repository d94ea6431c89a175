# Every target sets up what it needs: uv if it is missing, then the environment in .venv.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --quiet
PYTEST := $(RUN) pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-slow test-all lint benchmark calibration notebooks site

demo: | $(UV)
	@$(RUN) python notebooks/iris.py

test: | $(UV)
	$(PYTEST) -m "not slow"

test-slow: | $(UV)
	$(PYTEST) -m slow

test-all: | $(UV)
	$(PYTEST)

lint: | $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

benchmark: | $(UV)
	$(RUN) python benchmarks/speed.py
	$(RUN) python benchmarks/extended_speed.py
	$(RUN) python benchmarks/overheads.py
	$(RUN) python benchmarks/results.py
	$(RUN) python benchmarks/evidence.py
	$(RUN) python benchmarks/many.py

calibration: | $(UV)
	$(RUN) python benchmarks/calibration.py

notebooks: | $(UV)
	$(RUN) jupyter execute --inplace --NbClientApp.log_level=WARN --NotebookClient.record_timing=False \
		--NotebookClient.iopub_timeout=600 --NotebookClient.raise_on_iopub_timeout=True notebooks/*.ipynb

site: | $(UV)
	$(RUN) sphinx-build --quiet --fail-on-warning --conf-dir docs . site/html
	@echo "Open site/html/docs/index.html"

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv
