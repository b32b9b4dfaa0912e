# The first that PyTorch has a wheel for. With none, python3's check says what is wrong.
PYTHONS := python3 python3.14 python3.13 python3.12 python3.11
PYTHON ?= $(or $(shell for p in $(PYTHONS); do $$p check_python.py 2>/dev/null && echo $$p && break; done),python3)
BIN := .venv/bin
# ParlAI's own default lies inside the environment, and would go with it.
export PARLAI_DATAPATH ?= $(CURDIR)/data

.PHONY: chat test lint install clients

# `make chat DOCS=~/handbook` chats over that folder.
chat: install
ifeq ($(origin DOCS),command line)
	$(BIN)/kg-bart chat "$$DOCS"
else
	PYTHONWARNINGS="ignore:pkg_resources" $(BIN)/parlai interactive -mf zoo:kg_bart/base/model
endif

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy kg_bart_agent tasks

# Other people's clients, for tests/test_clients.py. They do not fit ParlAI's pins, so they live apart.
clients: install
	$(BIN)/python -m pip install -c constraints.txt uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/clients
	$(BIN)/uv pip install --quiet --python .venv/clients -r tests/clients.txt

install: .venv/installed

.venv/installed: setup.py constraints.txt
	@$(PYTHON) check_python.py
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@test "$(origin PYTHON)" = file -o "`$(BIN)/python -V`" = "`$(PYTHON) -V`" || { echo "Remove .venv first: it has another Python."; exit 1; }
	$(BIN)/python -m pip install -c constraints.txt -e '.[test,lint]'
	touch $@
