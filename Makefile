# Each target builds .venv when it is missing or out of date. Only Python 3.11+ and make are needed.
PYTHON ?= python3
VENV ?= .venv
PY = $(VENV)/bin/python
READY = $(VENV)/.installed
FOR_LEARNING = $(VENV)/.learner
FOR_BOOK = $(VENV)/.book
INSTALL = .venv/bin/python -m pip install --constraint requirements.txt --editable
LEARNING = course,video,mesh,poses,lpips
STACKS = colab python311 newest
PYTEST = $(PY) -m pytest
IN_PARALLEL = -p tests.one_core --numprocesses auto --maxprocesses 4 --dist worksteal
TWO_AT_A_TIME = -p tests.one_core --numprocesses 2 --tb short
PAPERMILL = $(PY) -m papermill --log-output --no-progress-bar

# The kernel named python3 must be this environment's, and not one installed for the user.
export JUPYTER_PREFER_ENV_PATH = 1
# The tests start many processes, which should not each compile the package's source again.
unexport PYTHONDONTWRITEBYTECODE

# Most of the tests' time would go to compiling. XLA's older code generator takes half as long, and
# a third less again without unrolling loops. Without optimizing at all it is quicker still, which
# suits tiny programs. A flag that XLA doesn't know is fatal, so these are only for the JAX of
# requirements.txt. The other stacks and the long tests compile as users do.
ifeq ($(VENV),.venv)
check unit lessons: export XLA_FLAGS = \
	--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1 \
	--xla_backend_extra_options=xla_cpu_disable_loop_unrolling
check unit: export JAX_DISABLE_MOST_OPTIMIZATIONS = 1
endif
# With huge pages, glibc spends less time in getting memory from Linux.
check unit lessons: export GLIBC_TUNABLES = glibc.malloc.hugetlb=1

.PHONY: help setup lab demo book check test test-full test-stacks test-installs accelerator-check lint unit lessons
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F '|' '{printf "make %-18s %s\n", $$1, $$2}'

setup: $(FOR_LEARNING) ## Install what the lessons need into .venv. GPU=1 adds CUDA JAX, for an NVIDIA card on Linux
ifeq ($(GPU),1)
	$(PY) -m pip install --constraint requirements.txt "jax[cuda12]"
endif

lab: $(FOR_LEARNING) ## Open your own copy of the lessons in JupyterLab, in my-course
	$(PY) -m nerf_utils course my-course --student
	$(PY) -m jupyterlab --ServerApp.root_dir=. my-course/00_jax_primer.ipynb

demo: $(FOR_LEARNING) ## Train and score the bundled scene, by running lessons 7 and 8
	mkdir -p runs/demo-notebooks
	$(PAPERMILL) notebooks/07_training_run.ipynb runs/demo-notebooks/07_training_run.ipynb -p out runs/demo -p train_only true
	$(PAPERMILL) notebooks/08_evaluation.ipynb runs/demo-notebooks/08_evaluation.ipynb -p run runs/demo
	@$(PY) tools/demo_summary.py runs/demo runs/demo-notebooks

book: $(FOR_BOOK) ## Build the website, in build/book
	rm -rf build/book
	$(PY) tools/book.py

check: lint ## Lint, types and the quick tests
	$(PYTEST) $(IN_PARALLEL) -m "not slow and not long"

test: lint unit lessons ## Lint, types, the tests, the website and every lesson

test-full: test ## All that, the tests marked long, and those in tests/full
	$(PYTEST) $(IN_PARALLEL) -m long
	$(PYTEST) tests/full

test-stacks: ## The tests and every lesson, on Colab's versions, on Python 3.11 and on the newest
	rm -f .venv-newest/.installed
	for stack in $(STACKS); do $(MAKE) unit lessons VENV=.venv-$$stack || exit; done

test-installs: $(READY) ## Install from a wheel, from git and by Colab's cell, and train there
	bash .ci/installs.sh $(PY)
	bash .ci/colab_cell.sh

accelerator-check: ## Check the presets and lessons on this machine's GPU or TPU, in eight minutes
	$(if $(wildcard $(PY)),$(PY),$(PYTHON)) tools/accelerator_check.py

lint: $(READY)
	$(PY) -m ruff check
	$(PY) -m ruff format --check
	$(PY) -m mypy

unit: $(READY)
	$(PYTEST) $(IN_PARALLEL) -m "not long" $(PYTEST_FLAGS)

# nbval proves the solutions, and papermill runs the student's copies. Both get short trainings.
# loadscope keeps each lesson in one process. The later ones are the longer, and go first.
lessons: export JAX_COMPILATION_CACHE_DIR = $(CURDIR)/build/lessons/compiled
lessons: export JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS = 0
lessons: export PYTHONSTARTUP = $(CURDIR)/tests/strict_kernel.py
lessons: $(READY)
	rm -rf build/lessons
	$(PY) tools/rehearsal.py build/lessons
	$(PYTEST) --nbval-lax --nbval-current-env -p tests.kernel_lock $(TWO_AT_A_TIME) \
		--dist loadscope --no-loadscope-reorder $$(ls -r build/lessons/solved/*/*.ipynb)
	$(PYTEST) $(TWO_AT_A_TIME) --maxschedchunk 1 tests/rehearsed/test_student_copies.py
	rm -rf build/lessons

# Each kind of user installs only what they need, at the versions of requirements.txt.
.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or newer is needed. To name one: make PYTHON=python3.13"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.learner: requirements.txt pyproject.toml | .venv/bin/pip
	$(INSTALL) ".[$(LEARNING)]"
	touch $@

.venv/.book: requirements.txt pyproject.toml | .venv/bin/pip
	$(INSTALL) ".[$(LEARNING),book]"
	touch $@ .venv/.learner

.venv/.installed: requirements.txt pyproject.toml | .venv/bin/pip
	$(INSTALL) ".[$(LEARNING),book,dev]"
	touch $@ .venv/.book .venv/.learner

.venv-%/.installed: .ci/stack.sh .ci/colab.txt .venv/.installed
	bash .ci/stack.sh $*
	touch $@
