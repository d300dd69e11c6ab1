# make test-frameworks runs agent frameworks' own sandbox code on the daemon. They need no model.
# Each has a virtual environment of its own, since they want different versions of E2B's SDK.

FRAMEWORKS := $(patsubst tests/frameworks/%.txt,%,$(wildcard tests/frameworks/*.txt))

.PHONY: test-frameworks
test-frameworks: build/envd $(FRAMEWORKS:%=$(CACHE)/frameworks/%/ready)
	scripts/pytest -q tests/frameworks/slow_test_frameworks.py $(PYTEST_FLAGS)

$(CACHE)/frameworks/%/ready: tests/frameworks/%.txt
	$(call say,PIP)
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
