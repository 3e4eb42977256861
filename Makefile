# Every target installs what it needs. See docs/testing.md.

# Which tests `make test` runs, and anything more to tell pytest: make test ARGS="-k deadline"
MARKS ?= not e2e
ARGS ?=
# How many processes share the tests, each with a sandbox of its own. The tests mostly wait.
PROCESSES ?= 4

# What `make image` builds, and with which program: docker, podman or buildah.
IMAGE ?= kubepace:$(shell sed -n 's/^appVersion: //p' charts/kubepace/Chart.yaml)
ENGINE ?= docker

PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
# The tests start hundreds of processes, which should not each compile what they import.
unexport PYTHONDONTWRITEBYTECODE
# On kind, tests/conftest.py groups the tests of a cluster, so that only one process starts one.
BACKEND = $(shell $(BIN)/python -c 'from kubepace.sandbox import chosen_backend; print(chosen_backend())')
SIDE_BY_SIDE = --numprocesses $(PROCESSES) --dist $(if $(filter kind,$(BACKEND)),loadgroup,loadfile)
VENV_3_13 := .venv/python3.13
TEST_ON_3_13 = $(VENV_3_13)/bin/pytest -m "not cluster and not e2e" $(SIDE_BY_SIDE) $(ARGS)

.PHONY: browser slurm qemu help demo test test-python3.13 e2e lint generate docs image dist system-packages

help:
	@echo 'make demo      run a batch with and without kubepace on a throwaway cluster; ARGS=--keep-open keeps its page up'
	@echo 'make test      run the tests'
	@echo 'make e2e       run the slow scenarios, and make test-python3.13: the tests that need no cluster, on Python 3.13'
	@echo 'make lint      check style, types and imports'
	@echo 'make generate  rewrite the CRDs, manifests/, the references in docs/ and the snapshot of the interface'
	@echo 'make docs      build the manual into site/'
	@echo 'make image     build the image, named IMAGE'
	@echo 'make dist      put the wheel, the chart and the install file in dist/'

demo: system-packages
	@exec $(BIN)/kubepace demo $(ARGS)

test: .venv/.has-dev system-packages browser
	$(BIN)/pytest -m "$(MARKS)" $(SIDE_BY_SIDE) $(ARGS)

test-python3.13: $(VENV_3_13)/.has-dev system-packages browser
	$(TEST_ON_3_13)

# Where Docker answers, the scenarios that need the sandbox would otherwise be skipped.
e2e: export KUBEPACE_CLUSTER ?= sandbox
# pytest exits with 5 when ARGS select nothing, which is fine for all but one of the runs.
e2e: .venv/.has-dev $(VENV_3_13)/.has-dev system-packages browser slurm qemu
	$(BIN)/pytest -m "e2e and not alone" $(SIDE_BY_SIDE) $(ARGS); first=$$?; \
	$(BIN)/pytest -m "e2e and alone" $(ARGS); second=$$?; \
	$(TEST_ON_3_13); \
	case $$first$$second$$? in 555) exit 1 ;; [05][05][05]) ;; *) exit 1 ;; esac

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy manifests/generate.py
	$(BIN)/lint-imports

generate: .venv/.has-dev
	$(BIN)/kubepace crds --output-dir crds
	$(BIN)/kubepace crds --reference > docs/fields.md
	$(BIN)/python manifests/generate.py
	$(BIN)/python -m manual
	$(BIN)/python -m tests.interface.generate

docs: .venv/.has-dev
	$(BIN)/mkdocs build --strict

image:
	$(ENGINE) build --tag $(IMAGE) .

dist: .venv/.has-dev
	$(BIN)/python -m build --wheel --outdir dist
	"$$($(BIN)/python -c 'from tests.support.helm import helm; print(helm())')" package charts/kubepace --destination dist
	cp manifests/install.yaml dist/

system-packages: .venv/.has-sandbox
	@$(BIN)/python -m kubepace.sandbox.prepare

browser: .venv/.has-dev system-packages
	@$(BIN)/python -m tests.support.browser

slurm: .venv/.has-dev system-packages
	@$(BIN)/python -m tests.support.slurm

qemu: .venv/.has-dev system-packages
	@$(BIN)/python -m tests.support.guest

# One stamp for each extra, so that the demo does not wait for the development tools.
# Compiling the whole Kubernetes client would double the wait; Python compiles what it imports.
.venv/.has-sandbox .venv/.has-dev: .venv/.has-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo 'Installing kubepace[$*] into .venv'
	@$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[$*]'
	@touch .venv/.has-sandbox $@

# The Python on PATH is tried by running it, since a shim of pyenv may lead nowhere.
$(VENV_3_13)/.has-dev: pyproject.toml constraints.txt | .venv/.has-sandbox
	@echo 'Installing kubepace[dev] into $(@D)'
	@python3.13 -m venv --clear $(@D) 2>/dev/null || "$$($(BIN)/python -c \
		'from kubepace.sandbox.tools import install; print(install("python 3.13.*"))')/bin/python" -m venv --clear $(@D)
	@$(@D)/bin/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@touch $@

$(BIN)/pip:
	@test -n '$(PYTHON)' || { echo 'kubepace needs Python 3.11 or later, and there is none on PATH.' \
		'Install one, or name it: make PYTHON=/path/to/python3' >&2; exit 1; }
	@$(PYTHON) -m venv .venv || { echo 'Cannot create .venv.' \
		'On Debian and Ubuntu: sudo apt-get install python3-venv' >&2; exit 1; }
