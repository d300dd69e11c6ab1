# make install, and make dist. ARCHES='amd64' narrows the latter.

PREFIX ?= /usr/local
ARCHES := amd64 arm64
VERSION := $(shell sed -n 's/^#define ENVD_VERSION "\(.*\)"/\1/p' envd/base/version.h)
SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct 2>/dev/null),0)

INSTALLED := build/licences docs/envd.8 rootfs/00-envd-path.sh rootfs/envd.service scripts/install
PACKAGES := $(foreach arch,$(ARCHES),build/dist/envd-$(arch) \
	build/dist/envd-$(VERSION)-$(arch).tar.gz build/dist/envd_$(VERSION)_$(arch).deb)

.PHONY: cross-tools dist install
install: build/envd $(INSTALLED)
	scripts/install $< '$(DESTDIR)' '$(PREFIX)'

dist: $(PACKAGES) build/dist/LICENSES
	cd build/dist && sha256sum $(notdir $^) | tee SHA256SUMS

$(call sysroot,$(CROSS_ARCH))/ready: | cross-tools
cross-tools:
	scripts/setup gcc-$(subst _,-,$(CROSS_ARCH))-linux-gnu linux-libc-dev-$(CROSS_DEB_ARCH)-cross

build/licences: LICENSE scripts/licences $(release.sysroot)/ready $(H2O_READY)
	$(call say,GEN)
	scripts/licences $(release.sysroot) >$@

build/dist/LICENSES: build/licences
	install -D -m 644 $< $@

build/dist/envd-$(DEB_ARCH): build/envd | check-binary
	install -D $< $@

build/dist/envd-$(CROSS_DEB_ARCH): build/$(CROSS_DEB_ARCH)/envd
	$(call say,STRIP)
	$(CROSS_ARCH)-linux-gnu-strip -o $@ $<
	scripts/check-binary $@ $<

build/dist/envd-$(VERSION)-%.tar.gz build/dist/envd_$(VERSION)_%.deb: build/dist/envd-% \
		$(INSTALLED) scripts/package
	$(call say,PACKAGE)
	SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) scripts/package $< $(VERSION) $* $(@D)
