# make test runs the manual's examples but for those that install things. make test-manual runs those.

.PHONY: test-manual
test-clients: build/grpcurl

build/grpcurl: tests/conformance/go.mod tests/conformance/go.sum
	$(call say,GO)
	tests/conformance/go build -o $(abspath $@) github.com/fullstorydev/grpcurl/cmd/grpcurl

test-manual:
	scripts/setup mmdebstrap python3-aiohttp
	scripts/pytest -q tests/manual/slow_test_*.py $(PYTEST_FLAGS)
