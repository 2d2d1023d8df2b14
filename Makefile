PYTHON ?= python3
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE  # the tests start many processes, and each would compile the project anew

.PHONY: install demo test lint types lock

install: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "Python 3.11 to 3.14 is needed: set PYTHON.")'
	$(PYTHON) -m venv .venv
ifeq ($(shell uname)$(if $(TORCH_INDEX),,-default),Linux)
	@# PyPI's build for Linux brings 3 GB of CUDA. Without --no-deps, an old pip rejects this index's other packages.
	@$(BIN)/python -m pip install --no-deps --retries 0 --timeout 10 --index-url $(TORCH_INDEX) \
		"$$(grep '^torch==' requirements.lock)" 2> /dev/null || echo "PyTorch's CPU index gave nothing: using pip's own."
endif
	$(BIN)/python -m pip install --requirement requirements.lock --editable '.[dev]'
	@# It pins older versions of httpx and typer than it needs. Only a test uses it, to generate a client.
	$(BIN)/python -m pip install --no-deps openapi-python-client==0.29.1
	@touch $@

demo: install
	@$(BIN)/subskill demo

# More processes than the two cores that it is meant for, since many tests wait for a server.
test: install
	$(BIN)/pytest --numprocesses 3

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The client's types, from the OpenAPI document.
types: install
	$(BIN)/python client/generate_answers.py

# The newest releases that pyproject.toml allows. To change torch, edit its line first.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install '.[dev]' "$$(grep '^torch==' requirements.lock)"
	build/lock/bin/pip freeze --all --exclude pip --exclude subskill | sed -E '/^(nvidia|cuda|triton)/d; s/\+.*//' > requirements.lock
