PYTHON ?= python3
PYTHON310 ?= python3.10
VENV := .venv
OLDEST := .venv-oldest

.PHONY: demo test test-oldest lint bench fuzz

demo: $(VENV)/has-ros
	$(VENV)/bin/conformal-ros demo

test: $(VENV)/has-tests
	$(VENV)/bin/python -m pytest -n 2

# The same tests on Jazzy's rclpy, with Humble's Python, numpy and numba.
# No MAPIE that has J+GP runs on that numpy, so only `make test` compares with it.
test-oldest: $(OLDEST)/has-tests
	$(OLDEST)/bin/python -m pytest -n 2 --ignore test/test_against_mapie.py

lint: $(VENV)/has-tests
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# `make bench ONLY="message live"` runs some of them.
bench: $(VENV)/has-tests
	PYTHONPATH=test $(VENV)/bin/python -m benchmarks $(ONLY)

fuzz: $(VENV)/has-tests
	PYTHONPATH=test NUMBA_BOUNDSCHECK=1 $(VENV)/bin/python -m support.fuzz 1000000

$(VENV)/has-ros: setup.py
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet -e ".[ros]"
	touch $@

$(VENV)/has-tests: $(VENV)/has-ros test/requirements/kilted.txt
	$(VENV)/bin/python -m pip install --quiet -e ".[ros,test]" -r test/requirements/kilted.txt
	touch $@

$(OLDEST)/has-tests: setup.py test/requirements/jazzy.txt
	$(PYTHON310) -m venv $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet -e ".[ros-jazzy,test]" -r test/requirements/jazzy.txt
	touch $@
