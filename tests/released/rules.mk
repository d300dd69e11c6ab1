# make test-released builds the releases from the repository's history, and upgrades from each and
# back.

RELEASES := 827c280 96683da

.PHONY: test-released
test-released: build/envd build/asan/envd $(RELEASES:%=build/released/%/envd)
	scripts/setup-clients python
	scripts/pytest -q -n2 tests/released/slow_test_*.py $(PYTEST_FLAGS)

# With today's libraries, which are built already, and none of this build's other variables.
build/released/%/envd: tests/released/rules.mk | $(release.sysroot)/ready
	$(call say,BUILD)
	git cat-file -e '$*^{commit}' 2>/dev/null || { echo >&2 \
		'commit $* is not in this clone: if it is shallow, run git fetch --unshallow'; \
		exit 1; }
	rm -rf $(@D)/source
	mkdir $(@D)/source
	git archive $* | tar -x -C $(@D)/source
	env -u MAKEFLAGS -u MAKELEVEL make -C $(@D)/source COMMIT=$* \
		SYSROOT_RECIPE=$(SYSROOT_RECIPE) >/dev/null
	cp $(@D)/source/build/envd $@
