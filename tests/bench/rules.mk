.PHONY: bench bench-docs hot-functions

BENCH_DRIVER_SOURCES := $(wildcard tests/bench/driver/*.c)
BENCH_PYTHON = PYTHONPATH=tests $(CACHE)/venv/bin/python

build/bench/driver: $(BENCH_DRIVER_SOURCES) tests/bench/driver/driver.h
	$(call say,CC)
	gcc -std=gnu17 -D_GNU_SOURCE -O2 $(WARNINGS) -o $@ $(BENCH_DRIVER_SOURCES)

# README.md explains the variables.
bench: build/envd build/bench/driver guest
	@scripts/setup nginx-light socat inotify-tools
	@scripts/setup-clients pytest
	@$(BENCH_PYTHON) -m bench $(PEER:%=--peer=%) $(SCALE:%=--scale=%) $(if $(QUICK),--quick) $(ROWS)

bench-docs:
	@$(BENCH_PYTHON) -m bench.publish

hot-functions: build/envd build/bench/driver
	@scripts/setup-clients pytest
	@$(BENCH_PYTHON) -m bench.hot_functions
