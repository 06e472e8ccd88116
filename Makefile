# Uses the ROS 2 that is sourced, or else PyPI's build of it, or else none.
SHELL := bash
PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin
READY := .venv/ready
RUN := [ ! -f "$(VENV)/msgs/local_setup.bash" ] || source "$(VENV)/msgs/local_setup.bash"; PATH="$(BIN):$$PATH"

export ROS_AUTOMATIC_DISCOVERY_RANGE := LOCALHOST
ifeq ($(ROS_DISTRO),humble)
export ROS_LOCALHOST_ONLY := 1
endif

.PHONY: setup demo test lint benchmark

setup: $(READY)

$(READY): setup.py requirements.txt $(wildcard interfaces/*/msg/*)
ifdef ROS_DISTRO
	$(PYTHON) -m venv --system-site-packages "$(VENV)"
	"$(BIN)/pip" install --quiet --editable ".[dev]" \
		"numpy==$$($(PYTHON) -c 'import numpy; print(numpy.__version__)')"  # ROS is built against it
else
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/pip" install --quiet --editable ".[dev,ros,messages]"
endif
	touch "$(VENV)/COLCON_IGNORE"
	"$(BIN)/python" interfaces/build.py "$(VENV)/msgs"
	"$(BIN)/python" -c "import forge_perception as f; f.Segmenter(); f.HoleInspector()"  # Numba compiles once
	touch $@

demo: setup
	$(RUN) forge-perception demo

test: setup
	$(RUN) pytest

lint: setup
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"

benchmark: setup
	"$(BIN)/pip" install --quiet --editable ".[peers]"
	$(RUN) python -m benchmarks $(SECTIONS)
