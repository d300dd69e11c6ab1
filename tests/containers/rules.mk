# make test tries three containers under each runtime. This tries every combination.

.PHONY: test-containers
test-containers: build/envd
	scripts/setup runc runsc
	scripts/setup-clients python
	ENVD_TEST_EVERY_CONTAINER=1 scripts/pytest -q tests/containers $(PYTEST_FLAGS)
