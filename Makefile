MODEL ?= reference
TASK ?= demo
BACKEND ?= auto
ARGS ?=
PYTHON ?=
export FILE MODEL TASK BACKEND PYTHON
PYTEST = .venv/bin/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

.PHONY: run sweep rescore audit report setup test quick lint bench real-server installed

# One attempt. ARGS takes any other option of `nxrev run`.
run: installed
	@.venv/bin/nxrev run --model "$$MODEL" --task "$$TASK" --backend "$$BACKEND" $(ARGS)

# MODEL and TASK take lists with spaces. Their defaults give way to a FILE, and to ARGS that name
# a model, a task or a file, or that resume.
sweep_values = $(if $(filter file,$(origin $1)),$(if $(FILE)$(filter $2 $2=% --resume %.toml,$(ARGS)),,$($1)),$($1))
sweep_options = $(foreach each,$(call sweep_values,$1,$2),$2 '$(subst ','\'',$(each))')
sweep: installed
	@.venv/bin/nxrev sweep $(if $(FILE),"$$FILE") $(call sweep_options,MODEL,--model) \
		$(call sweep_options,TASK,--task) --backend "$$BACKEND" $(ARGS)

# Stored answers against today's keys. ARGS takes a folder and any option of `nxrev rescore`.
# It has no sandbox, so it skips the same system packages as the docker back end.
rescore:
	@BACKEND=docker scripts/install
	@.venv/bin/nxrev rescore --backend "$$BACKEND" $(ARGS)

# Where each flag came from. ARGS takes paths and any option of `nxrev audit`.
audit:
	@BACKEND=docker scripts/install
	@.venv/bin/nxrev audit $(if $(filter-out --json,$(ARGS)),,runs) $(ARGS)

# The leaderboard and its page. ARGS takes a folder and any option of `nxrev report`.
report:
	@BACKEND=docker scripts/install
	@.venv/bin/nxrev report $(ARGS)

# Everything that a run needs; does nothing the second time.
setup:
	@WITH_GO=yes scripts/install
	@.venv/bin/python -m nxrev_runner.sandbox "$$BACKEND"

test: setup
	@scripts/install dev
	$(PYTEST) $(ARGS)

# All but the tests that are marked slow.
quick:
	@WITH_GO=yes scripts/install dev
	$(PYTEST) -m "not slow" $(ARGS)

lint:
	@scripts/install dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Figures for docs/performance.md. Peers are installed into the cache on first use.
bench: setup
	.venv/bin/python bench/decompiler.py
	.venv/bin/python bench/decompiler_engines.py
	.venv/bin/python bench/decompiler_coverage.py
	.venv/bin/python bench/decompiler_truth.py
	.venv/bin/python bench/rescore.py
	.venv/bin/python bench/report.py
	.venv/bin/python bench/alarm.py
	.venv/bin/python bench/transcript_size.py
	.venv/bin/python bench/proxy.py
	.venv/bin/python bench/proxy_ledger.py
	.venv/bin/python bench/attempt.py
	.venv/bin/python bench/further_attempt.py
	.venv/bin/python bench/chaos.py

# Attempts against llama.cpp and a tiny model, both installed into the cache. ARGS takes cases.
real-server: installed
	.venv/bin/python bench/real_server/attempts.py $(ARGS)

installed:
	@scripts/install
