PYTHON ?= python3
PYTEST_ARGS ?= -n 3 --dist worksteal
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check

# Large packages are installed with --no-compile, since little of them is imported. What is must be compiled only once.
unexport PYTHONDONTWRITEBYTECODE

# Without a GPU, the release that the CPU figures are from. TORCH may also name an index that has only CPU builds.
TORCH ?= $(if $(shell nvidia-smi -L 2>/dev/null),torch,torch==2.13.0)
TEST_TOOLS := test-browser test-models .tools/wacz/installed .tools/moto/installed

.PHONY: demo train test test-long test-adapters test-browser test-models lint reference route corpus bench discount browser

demo: browser
	$(BIN)/weblica demo
	$(BIN)/weblica synth --writer generator --sites 3 -o weblica-demo-sites

train: .venv/installed-train browser
	$(BIN)/weblica train

test: .venv/installed
	@$(MAKE) --no-print-directory -j3 lint $(TEST_TOOLS)
	$(BIN)/pytest -m 'not long' $(PYTEST_ARGS)

test-long: .venv/installed-dev $(TEST_TOOLS)
	$(BIN)/python $(INSTALL) -e '.[datasets,reasoning-gym]'
	$(BIN)/pytest -m long $(PYTEST_ARGS)

test-adapters: test-browser .tools/adapters/installed
	.tools/adapters/bin/python -m pytest tests/adapters/test_counterparts.py

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/installed
	$(BIN)/python docs/write_commands.py

test-browser: .venv/installed
	@bash .ci/get-browser $(BIN)/python --for-tests

test-models: .venv/installed
	@bash .ci/get-llama $(BIN)/python

route: .venv/installed-dev browser
	$(BIN)/python benchmarks/route.py

corpus: .venv/installed-dev browser
	$(BIN)/python benchmarks/corpus.py

# BrowserGym needs the full Chromium. If it cannot be installed, the table says that its rows were skipped.
bench: .venv/installed-dev test-browser
	-@$(MAKE) --no-print-directory .tools/browsergym/installed
	$(BIN)/python benchmarks/table.py $$(test -f .tools/browsergym/installed && echo --browsergym .tools/browsergym/bin/python)

discount: .venv/installed-train
	$(BIN)/python benchmarks/discount.py

browser: .venv/installed
	@bash .ci/get-browser $(BIN)/python

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "Weblica needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12 $(MAKECMDGOALS)"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python $(INSTALL) -e .
	@touch $@

.venv/installed-train: .venv/installed
	$(BIN)/python $(INSTALL) --no-compile $(TORCH)
	$(BIN)/python $(INSTALL) --no-compile -e '.[train]'
	@touch $@

.venv/installed-dev: .venv/installed-train
	$(BIN)/python $(INSTALL) --no-compile -e '.[dev,math,mcp,ray,tensorboard]'
	@touch $@

# py-wacz pins versions that conflict with ours, so it has an environment of its own.
.tools/wacz/installed: | $(BIN)/pip
	$(BIN)/python -m venv .tools/wacz
	.tools/wacz/bin/python $(INSTALL) wacz 'setuptools<81'
	@touch $@

# BrowserGym pins its own Playwright.
.tools/browsergym/installed: | $(BIN)/pip
	$(BIN)/python -m venv .tools/browsergym
	.tools/browsergym/bin/python $(INSTALL) browsergym-core==0.14.3
	@touch $@

# An S3 server for the tests. Its boto3 clashes with the one that s3fs wants.
.tools/moto/installed: | $(BIN)/pip
	$(BIN)/python -m venv .tools/moto
	.tools/moto/bin/python $(INSTALL) --no-compile 'moto[s3]' flask flask-cors
	@touch $@

# The adapters' counterparts. It sees .venv, so a torch that is there is not installed twice. gem-llm pins exact versions
# and Python, and openenv-core brings Gradio, so those two get only what they import.
.tools/adapters/installed: .venv/installed-dev
	$(BIN)/python -m venv .tools/adapters
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$(.tools/adapters/bin/python -c 'import site; print(site.getsitepackages()[0])')/checkout.pth"
	.tools/adapters/bin/python $(INSTALL) --no-compile -e '.[train]' trl reasoning-gym nltk msgspec fastapi 'fastmcp<4'
	.tools/adapters/bin/python $(INSTALL) --no-compile --no-deps --ignore-requires-python openenv-core==0.3.0 gem-llm==0.1.0
	@touch $@
