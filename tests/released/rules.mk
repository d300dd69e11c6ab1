# make test-released builds the last release from the repository's history, and upgrades from it and
# back.

RELEASED_COMMIT = 827c280

.PHONY: test-released
test-released: build/envd build/asan/envd build/released/envd
	scripts/setup-clients python
	scripts/pytest -q tests/released/slow_test_*.py $(PYTEST_FLAGS)

# With none of this build's variables.
build/released/envd: tests/released/rules.mk
	$(call say,BUILD)
	git cat-file -e '$(RELEASED_COMMIT)^{commit}' 2>/dev/null || { echo >&2 \
		'commit $(RELEASED_COMMIT) is not in this clone: if it is shallow, run git fetch --unshallow'; \
		exit 1; }
	rm -rf $(@D)/source
	mkdir $(@D)/source
	git archive $(RELEASED_COMMIT) | tar -x -C $(@D)/source
	env -u MAKEFLAGS -u MAKELEVEL make -C $(@D)/source COMMIT=$(RELEASED_COMMIT) >/dev/null
	cp $(@D)/source/build/envd $@
