# make test tries three containers under each runtime. This tries every combination, and Jupyter.

.PHONY: test-containers
test-containers: build/envd build/jupyter/installed
	scripts/setup runc runsc
	scripts/setup-clients python
	ENVD_TEST_EVERY_CONTAINER=1 scripts/pytest -q tests/containers/*test_*.py $(PYTEST_FLAGS)

# With the system's Python, which a test's sandbox has too.
build/jupyter/installed: tests/containers/jupyter.txt
	$(call say,PIP)
	/usr/bin/python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
