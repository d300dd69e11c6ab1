.PHONY: run test-clients

run:
	@scripts/setup --build
	@$(MAKE) build/envd
	@scripts/run

# PYTEST_FLAGS picks tests, as in PYTEST_FLAGS='--build=asan -k watch'.
test-clients: build/envd build/asan/envd
	@scripts/setup-clients
	@scripts/pytest -q -n2 tests $(PYTEST_FLAGS)
