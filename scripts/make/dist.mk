# make install, and make dist. ARCHES='amd64' narrows the latter.

PREFIX ?= /usr/local
ARCHES := amd64 arm64
VERSION := $(shell sed -n 's/^#define ENVD_VERSION "\(.*\)"/\1/p' envd/base/version.h)
SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct 2>/dev/null),0)

DAEMON_FILES := build/licences docs/envd.8 rootfs/00-envd-path.sh rootfs/envd.service scripts/install
TOOLS_FILES := LICENSE scripts/install rootfs/bake rootfs/boot \
	$(wildcard docs/*.1 rootfs/*.* rootfs/envd_boot/*.py)
PACKAGES := $(foreach arch,$(ARCHES),$(addprefix build/dist/,envd-$(arch) \
	envd-$(VERSION)-$(arch).tar.gz envd_$(VERSION)_$(arch).deb envd-tools_$(VERSION)_$(arch).deb))

# $(call tools_need,ARCH): the Debian packages that envd-bake and envd-boot run.
tools_need = bzip2 cpio e2fsprogs fakeroot python3-aiohttp qemu-system-$(if $(filter amd64,$1),x86,arm) \
	qemu-utils xz-utils zstd

.PHONY: cross-tools dist install install-daemon
install-daemon: build/envd $(DAEMON_FILES)
	scripts/install envd $< '$(DESTDIR)' '$(PREFIX)'

install: install-daemon build/guest/$(DEB_ARCH)/initramfs $(TOOLS_FILES)
	scripts/install envd-tools build/guest/$(DEB_ARCH) '$(DESTDIR)' '$(PREFIX)'
	$(if $(DESTDIR)$(filter-out 0,$(shell id -u)),echo The tools need:,scripts/setup) \
		$(call tools_need,$(DEB_ARCH))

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
		$(DAEMON_FILES) scripts/package
	$(call say,PACKAGE)
	SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) scripts/package envd $< $(VERSION) $* $(@D)

$(patsubst %,build/dist/envd-tools_$(VERSION)_%.deb,amd64 arm64): \
		build/dist/envd-tools_$(VERSION)_%.deb: build/guest/%/initramfs $(TOOLS_FILES) scripts/package
	$(call say,PACKAGE)
	SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) scripts/package envd-tools $(<D) $(VERSION) $* $(@D) \
		$(call tools_need,$*)
