# make coverage rebuilds the release flavour with gcov's counters, runs the tests that need no guest,
# and fails if they reach less than this share of the lines in envd/. The next make undoes the build.

COVERAGE_PERCENT = 90

.PHONY: coverage
coverage: export ENVD_COVERAGE = $(CURDIR)/build/release/obj
# gcov opens the system's headers by the names that the compiler recorded.
coverage: export EXTRA_CFLAGS = -O0 --coverage -fprofile-update=atomic \
	-ffile-prefix-map=$(release.sysroot)=$(release.sysroot)
coverage:
	scripts/setup gcovr
	scripts/setup-clients
	$(MAKE) build/envd build/tools/supervised build/release/envd-faulty
	# Empty counters that anyone may write, since some tests run the client as a user.
	find $(ENVD_COVERAGE) -name '*.gcno' | sed 's/gcno$$/gcda/' | xargs -n 1 install -m 666 /dev/null
	$(MAKE) unit F=release
	scripts/pytest -q -n2 --build=release -m 'not heavy and not release_only' \
		tests/api tests/faults tests/soak
	find $(ENVD_COVERAGE) -name '*.gcda' -empty -delete
	gcovr --filter envd/ --print-summary --fail-under-line $(COVERAGE_PERCENT) $(ENVD_COVERAGE)/envd
