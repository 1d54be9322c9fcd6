PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# Every package comes from the lock, also those that build hypnod itself.
PIP_INSTALL := $(BIN)/pip install --quiet --no-build-isolation -c constraints.txt

.PHONY: install lock demo lint test test-home-assistant test-rabbitmq model accuracy bench bench-daemon

install: $(INSTALLED)

$(BIN)/hypnod: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) hatchling editables
	$(PIP_INSTALL) -e .
	touch $@

$(INSTALLED): $(BIN)/hypnod
	$(PIP_INSTALL) -e '.[dev]'
	touch $@

# Renews the lock, for every platform and Python version. `make lock UPGRADE=` only adds what is new.
UPGRADE ?= --upgrade
lock:
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(PIP_INSTALL) uv; }
	$(BIN)/uv pip compile pyproject.toml --quiet --extra dev --universal --python-version 3.11 \
		$(UPGRADE) --no-annotate --custom-compile-command 'make lock' -o constraints.txt

demo: $(BIN)/hypnod
	$(BIN)/hypnod demo

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry .

# Many tests wait on a daemon, so two cores take three workers.
test: lint
	$(BIN)/pytest -n 3 --dist worksteal $(PYTEST_FLAGS)

# These two install their programs from conda-forge into build/, and need micromamba.
CONDA_CREATE := micromamba create --quiet --yes --channel conda-forge --prefix
RABBITMQ ?= $(CURDIR)/build/rabbitmq
HOME_ASSISTANT ?= $(CURDIR)/build/home-assistant

$(RABBITMQ)/bin/rabbitmq-server:
	$(CONDA_CREATE) $(RABBITMQ) 'rabbitmq-server=4.2'

$(HOME_ASSISTANT)/bin/hass:
	$(CONDA_CREATE) $(HOME_ASSISTANT) python=3.14 pip
	$(HOME_ASSISTANT)/bin/pip install --quiet \
		homeassistant==2026.12.4 paho-mqtt==2.1.0 aiohasupervisor==0.11.0

test-rabbitmq: $(INSTALLED) $(RABBITMQ)/bin/rabbitmq-server
	PATH="$(RABBITMQ)/bin:$$PATH" $(BIN)/pytest --no-skips tests/integrations/test_rabbitmq.py

test-home-assistant: $(INSTALLED) $(RABBITMQ)/bin/rabbitmq-server $(HOME_ASSISTANT)/bin/hass
	PATH="$(RABBITMQ)/bin:$$PATH" HOME_ASSISTANT_PYTHON=$(HOME_ASSISTANT)/bin/python \
		$(BIN)/pytest --no-skips tests/integrations/test_home_assistant.py

HYPNOD_DATA ?= ../shared/data
SLPDB := $(HYPNOD_DATA)/slpdb-excerpts $(HYPNOD_DATA)/slpdb-beats
RECIPE := --hypnograms $(HYPNOD_DATA)/sleep-edf-hypnograms --teacher --gamma 3 --jobs 2 \
	--pretrained $(HYPNOD_DATA)/../models/robustsleepnet --taught-beats $(HYPNOD_DATA)/apnea-ecg-beats \
	--days $(HYPNOD_DATA)/mmash --days $(HYPNOD_DATA)/nsr2db-beats --awake $(HYPNOD_DATA)/eegmat-awake
UCD := $(HYPNOD_DATA)/ucddb-wake-deep
NIGHT := $(HYPNOD_DATA)/ucddb-night

model: $(INSTALLED)
	$(BIN)/hypnod train $(SLPDB) $(UCD) $(NIGHT) $(RECIPE) --name hypnod -o hypnod/models/shipped
	$(BIN)/hypnod train-apnoea $(HYPNOD_DATA) -o hypnod/models/apnoea/weights.safetensors
	$(BIN)/hypnod train-rhythm $(HYPNOD_DATA) -o hypnod/models/rhythm/weights.safetensors
	$(BIN)/hypnod train-breathing $(HYPNOD_DATA) -o hypnod/models/breathing/weights.safetensors

BENCH := $(BIN)/python -m benchmarks
FOLDS := build/accuracy/fold-*

accuracy: $(INSTALLED)
	$(BIN)/hypnod evaluate $(SLPDB) $(UCD) $(RECIPE) --folds 13 --skip-epochs 2 -o build/accuracy
	$(BIN)/hypnod train $(SLPDB) $(UCD) $(RECIPE) -o build/without-night
	$(BIN)/hypnod evaluate $(NIGHT) --model build/without-night
	$(BIN)/hypnod train $(SLPDB) $(RECIPE) -o build/without-ucd
	$(BIN)/hypnod evaluate $(NIGHT) --model build/without-ucd
	$(BENCH).accuracy $(HYPNOD_DATA)/slpdb-excerpts $(FOLDS)
	$(BENCH).accuracy $(NIGHT) build/without-night
	$(BENCH).people $(FOLDS) --without-night build/without-night
	$(BENCH).ranges $(FOLDS) --without-night build/without-night
	$(BENCH).review build/without-night $(FOLDS)
	$(BENCH).events $(FOLDS) --night build/without-night
	set -e; for each in breadth pulse selection one_person disagreement now; do \
		$(BENCH).$$each $(FOLDS); done
	set -e; for each in quality sockets vitals rhythm presence hypopnoeas apnoea; do $(BENCH).$$each; done

# `make bench AGAINST=c2a34fe` puts that commit's figures beside these.
COMPARED := $(if $(AGAINST),--against $(AGAINST))

bench: $(INSTALLED)
	$(BENCH).cost $(COMPARED)

bench-daemon: $(INSTALLED)
	$(BIN)/python -m compileall -q hypnod
	$(BENCH).load 1 100 500 $(COMPARED)
	$(BENCH).load 500 --worst
	$(BENCH).now_delay
	$(BENCH).campaign
