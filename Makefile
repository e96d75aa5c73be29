# The front door. CMake does the building, in build/; docs/contributing.md says more.

JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
BUILD = cmake --build build --parallel $(JOBS)
CTEST = ctest --test-dir build --output-on-failure --no-tests=error
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: all install package configure demo test gpu-test lint format bench clean
.NOTPARALLEL:

all: configure
	$(BUILD) --target product

install: all
	cmake --install build --prefix $(PREFIX)

package: all
	cpack --config build/CPackConfig.cmake

configure:
	@tools/setup.sh
	@test -f build/build.ninja || cmake --preset default

demo: all
	$(BUILD) --target examples
	@examples/demo.sh build

test: configure
	@tools/setup.sh --lint --test
	$(BUILD)
	tools/lint.py
	$(CTEST) --label-exclude gpu --parallel $(JOBS)

# One test at a time, because some measure the GPU's speed.
gpu-test: configure
	$(BUILD) --target all gpu_test_data
	$(CTEST) --label-regex gpu

lint: configure
	@tools/setup.sh --lint
	tools/lint.py

format:
	@tools/setup.sh --lint
	tools/lint.py --fix

bench: configure
	$(BUILD) --target bench

clean:
	rm -rf build
