# make test covers this machine's .deb. make test-dist adds a fresh clone and the other architecture.

GUEST_UNIT_TESTS = $(NEED_A_KERNEL:%=build/$(CROSS_DEB_ARCH)/unit/%)

.PHONY: test-dist
test-clients: build/dist/envd_$(VERSION)_$(DEB_ARCH).deb

test-dist: dist build/guest/$(CROSS_DEB_ARCH)/initramfs build/rootfs/busybox-$(CROSS_DEB_ARCH).ext4
	scripts/setup qemu-user qemu-system-arm qemu-system-x86
	scripts/setup-clients python
	$(MAKE) F=$(CROSS_DEB_ARCH) unit $(GUEST_UNIT_TESTS)
	ENVD_TEST_IMAGES=busybox-$(CROSS_DEB_ARCH) ENVD_TEST_PROGRAMS='$(GUEST_UNIT_TESTS)' \
		scripts/pytest -q tests/guest/test_sdk.py tests/guest/cross_test_unit.py \
		tests/sdk/slow_test_clone.py $(PYTEST_FLAGS)

# Images with OpenRC, and the tools as a minimal Debian installs them.
.PHONY: test-tools
test-tools: guest build/rootfs/openrc-$(DEB_ARCH).tar \
		$(foreach name,envd envd-tools,build/dist/$(name)_$(VERSION)_$(DEB_ARCH).deb)
	scripts/setup mmdebstrap
	scripts/setup-clients python
	scripts/pytest -q tests/packaging/slow_test_*.py $(PYTEST_FLAGS)
