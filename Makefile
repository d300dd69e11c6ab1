# docs/building.md lists the targets. V=1 shows the commands.

MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/envd
ARCH := $(shell uname -m)
DEB_ARCH := $(subst x86_64,amd64,$(subst aarch64,arm64,$(ARCH)))
CROSS_ARCH := $(filter-out $(ARCH),x86_64 aarch64)
CROSS_DEB_ARCH := $(filter-out $(DEB_ARCH),amd64 arm64)
COMMIT := $(or $(shell git rev-parse HEAD 2>/dev/null | cut -c 1-7),0000000)
SOURCES := $(filter-out envd/daemon/seccomp/%,$(sort $(wildcard envd/*/*.c envd/*/*/*.c)))

CPPFLAGS = -D_GNU_SOURCE -Ienvd -isystem build/gen $(H2O_CPPFLAGS)
CFLAGS = -std=gnu17 -g -pthread -ffunction-sections -fdata-sections
WARNINGS = -Wall -Wextra -Wconversion -Werror
LDFLAGS = -pthread -Wl,--gc-sections,-z,noexecstack,-z,relro,-z,now
LDLIBS = -luv -lprotobuf-c -lnghttp2 -lisal -lmd -lm

.PHONY: all check-binary clean test
all: build/envd

include scripts/make/common.mk scripts/make/proto.mk third_party/rules.mk scripts/make/flavours.mk
include scripts/make/dist.mk scripts/make/lint.mk
-include $(wildcard envd/*/rules.mk rootfs/rules.mk tests/*/rules.mk)

build/envd: build/release/envd
	$(call say,STRIP)
	strip -o $@ $<

check-binary: build/envd
	scripts/check-binary build/envd build/release/envd

# One step at a time, so that the quick ones fail first and the tests have the machine to themselves.
test:
	scripts/setup
	$(MAKE) lint check-binary
	$(MAKE) unit fuzz-replay
	$(MAKE) test-clients

clean:
	rm -rf build
