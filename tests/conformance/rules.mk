# make conformance runs the protocols' own test suites, and grpcurl. PYTEST_FLAGS picks among them.

CONFORMANCE_TOOLS := $(CACHE)/conformance-$(call hash,$(addprefix tests/conformance/,go.mod go.sum proxy/main.go))
CONFORMANCE_MODULE := connectrpc.com/conformance
CONFORMANCE_GEN := build/gen/connectrpc/conformance/v1
CONFORMANCE_PROTOS := $(patsubst %,$(CONFORMANCE_GEN)/%.proto,config server_compat service)
CONFORMANCE_MESSAGES := $(CONFORMANCE_PROTOS:.proto=.pb-c.c) build/gen/google/protobuf/any.pb-c.c
CONFORMANCE_SOURCES := $(wildcard tests/conformance/*.c)

.PHONY: conformance
conformance:
	scripts/setup
	$(MAKE) $(CONFORMANCE_TOOLS)/ready build/asan/conformance-server build/asan/envd build/envd
	ENVD_CONFORMANCE_TOOLS=$(CONFORMANCE_TOOLS) scripts/pytest -q -rP \
		$(wildcard tests/conformance/suite_*.py) $(PYTEST_FLAGS)

$(CONFORMANCE_TOOLS)/ready:
	$(call say,GO)
	GOBIN=$(@D) tests/conformance/go install tool ./proxy
	touch $@

# The service is the runner's own definition, so none of it is kept here.
$(CONFORMANCE_PROTOS) &: tests/conformance/go.mod scripts/make/proto.mk
	$(call say,GO)
	tests/conformance/go mod download $(CONFORMANCE_MODULE)
	module=$$(tests/conformance/go list -m -f '{{.Dir}}' $(CONFORMANCE_MODULE)) && \
	for file in $(CONFORMANCE_PROTOS:build/gen/%=%); do \
		sed -E '$(OPTIONAL_TO_ONEOF)' "$$module/proto/$$file" >build/gen/$$file || exit; \
	done

build/gen/google/protobuf/any.proto: /usr/include/google/protobuf/any.proto
	mkdir -p $(@D)
	cp $< $@

$(CONFORMANCE_MESSAGES): $(CONFORMANCE_PROTOS) build/gen/google/protobuf/any.proto
$(call objects,asan,$(CONFORMANCE_SOURCES) $(CONFORMANCE_MESSAGES)): $(CONFORMANCE_MESSAGES)
$(CONFORMANCE_SOURCES:%.c=build/lint/%.tidy): $(CONFORMANCE_MESSAGES)
$(eval $(call program,asan,build/asan/conformance-server,\
	$(CONFORMANCE_SOURCES) $(CONFORMANCE_MESSAGES)))
