PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo lint test soak chaos upgrade bench gpu prior lock

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirement requirements.txt --editable .
	$(BIN)/python -m compileall -q src streams inference schemas deploy
	touch $@

demo: install
	$(BIN)/duecast demo --out build/demo

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/python -m duecast.deploy.stack.install
	$(BIN)/python -m tests.support.tools
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

SEEDS ?= 10000
soak: install
	$(BIN)/python -m tests.faults.soak --seeds $(SEEDS)

FAULTS ?= 50
chaos: install
	$(BIN)/pytest -m slow
	$(BIN)/python -m tests.chaos.run --faults $(FAULTS)

upgrade: install
	$(BIN)/python -m tests.upgrade.release $(if $(RECORD),--record)

bench: install
	$(BIN)/python -m benchmarks.stream --out build/bench.json

gpu: install
	$(BIN)/python -m benchmarks.gpu

prior: install
	$(BIN)/python -m duecast.models.score.make_prior

lock: install
	$(BIN)/uv pip compile pyproject.toml --extra dev --no-header --no-annotate --upgrade -o requirements.txt
