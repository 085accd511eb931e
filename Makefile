PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements/pins.txt
PUBLIC := nearwise nearwise.monitor nearwise.batch nearwise.errors \
	nearwise_service.client nearwise_service.schemas.models.answers \
	nearwise_service.schemas.monitors.answers nearwise_service.schemas.fleets

.PHONY: run kernels test lint reference benchmarks pins

run: .venv/installed
	$(BIN)/nearwise serve --demo

# Once, or else each test process and each server would compile them at the same time.
kernels: .venv/installed
	$(BIN)/python -c "from nearwise_service.warmup import warm_up; warm_up()"

# More processes than cores, since many tests wait for a broker or a browser.
test: .venv/installed-test kernels
	$(BIN)/pytest --numprocesses 3 --dist loadfile --timeout 300

lint: .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# pdoc warns of each field that a typed dict inherits, though it shows them rightly.
# pdoc sees only the exports that are already loaded.
reference: .venv/installed-test
	$(BIN)/python -W error::UserWarning -W "ignore:Cannot determine where" \
		-c "from nearwise import *; from pdoc.__main__ import cli; cli()" \
		--docformat google --no-show-source --output-directory build/reference $(PUBLIC)

benchmarks: .venv/installed-benchmarks
	$(BIN)/python -m benchmarks --data "$(DATA)" $(SUITES)

pins:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --all-extras \
		pyproject.toml requirements/test.txt requirements/benchmarks.txt -o requirements/pins.txt

.venv/installed: pyproject.toml requirements/pins.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[all]"
	touch $@

.venv/installed-test: .venv/installed requirements/test.txt
	$(INSTALL) --requirement requirements/test.txt
	@# The generator of API clients needs older versions of typer and httpx than those pinned.
	$(PYTHON) -m venv .venv/generator
	.venv/generator/bin/pip install --quiet openapi-python-client==0.29.1
	touch $@

.venv/installed-benchmarks: .venv/installed-test requirements/benchmarks.txt
	$(INSTALL) --requirement requirements/benchmarks.txt
	touch $@
