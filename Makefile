PYTHON ?= python3
PYTHON310 ?= python3.10
SEED ?= 0
VENV := .venv
OLDEST := .venv-oldest
BARE := .venv-bare
INSTALL := -m pip install -qq --disable-pip-version-check
CPP := $(wildcard include/*/*.hpp conformal_nav2/src/*.cpp benchmarks/*.cpp)
PYTEST := -m pytest -n 2
# The two workers have a core each, so further threads would only wait for one another.
test test-oldest: export OMP_NUM_THREADS := 1
test test-oldest: export OPENBLAS_NUM_THREADS := 1

.PHONY: prior demo test test-oldest test-bare test-readme lint docs bench fuzz

demo: $(VENV)/has-ros
	$(VENV)/bin/conformal-ros demo

test: $(VENV)/has-tests
	$(VENV)/bin/python $(PYTEST)

# The same tests on Jazzy's rclpy, with Humble's Python and the lowest versions in setup.py.
# Only `make test` compares with other software: no MAPIE that has J+GP runs on that numpy.
test-oldest: $(OLDEST)/has-tests
	$(OLDEST)/bin/python $(PYTEST) --ignore-glob 'test/test_against_*'

# Both of a vehicle's builds, each followed by `colcon test`, with only what package.xml names.
test-bare: $(BARE)/has-tests
	$(call colcon,plain,)
	$(call colcon,linked,--symlink-install)

define colcon
rm -rf $(BARE)/$(1) && mkdir $(BARE)/$(1)
cd $(BARE)/$(1) && ../bin/colcon build --base-paths "$(CURDIR)" $(2)
cd $(BARE)/$(1) && ../bin/colcon test --base-paths "$(CURDIR)" --return-code-on-test-failure \
	--event-handlers console_cohesion+
grep -q 'testcase.*test_the_installed_node' $(BARE)/$(1)/build/conformal_ros/pytest.xml
endef

# The manual's pip line, beside the Python packages of Ubuntu 22.04 and of 24.04.
test-readme:
	test/readme_check.sh 3.10 pip==22.0.2 numpy==1.21.5 coverage==6.2
	test/readme_check.sh 3.12 pip==24.0 numpy==1.26.4 coverage==7.4.4

lint: $(VENV)/has-tests
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/clang-format --dry-run --Werror $(CPP)
	$(VENV)/bin/cpplint --quiet $(CPP)
	npx --yes @biomejs/biome@2.6.12 ci --error-on-warnings

docs: $(VENV)/has-tests
	$(VENV)/bin/sphinx-build --quiet --fresh-env --fail-on-warning docs out/docs

# `make bench ONLY="message live"` runs some of them.
bench: $(VENV)/has-tests
	PYTHONPATH=test $(VENV)/bin/python -m benchmarks $(ONLY)

# Trains the weights that the network starts from, in five minutes.
prior: $(VENV)/has-ros
	$(VENV)/bin/python -m conformal_ros.traffic.prior $(SEED)

fuzz: $(VENV)/has-tests
	PYTHONPATH=test NUMBA_BOUNDSCHECK=1 $(VENV)/bin/python -m support.fuzz 1000000

$(VENV)/has-ros: setup.py
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python $(INSTALL) -e ".[ros]"
	touch $@

$(VENV)/has-tests: $(VENV)/has-ros test/requirements/kilted.txt
	$(VENV)/bin/python $(INSTALL) -e ".[ros,test]" -r test/requirements/kilted.txt
	touch $@

$(OLDEST)/has-tests: setup.py test/requirements/jazzy.txt test/requirements/oldest.txt
	$(PYTHON310) -m venv $(OLDEST)
	$(OLDEST)/bin/python $(INSTALL) -e ".[ros-jazzy,test]" \
		-r test/requirements/jazzy.txt -r test/requirements/oldest.txt
	touch $@

$(BARE)/has-tests: test/requirements/bare.txt
	$(PYTHON310) -m venv --clear $(BARE)
	$(BARE)/bin/python $(INSTALL) -r test/requirements/bare.txt
	touch $@
