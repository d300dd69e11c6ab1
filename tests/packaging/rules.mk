# make test covers this machine's .deb. make test-dist adds a fresh clone and the other architecture.

.PHONY: test-dist
test-clients: build/dist/envd_$(VERSION)_$(DEB_ARCH).deb

test-dist: dist build/guest/$(CROSS_DEB_ARCH)/initramfs build/rootfs/busybox-$(CROSS_DEB_ARCH).ext4
	scripts/setup qemu-user qemu-system-arm qemu-system-x86
	scripts/setup-clients python
	$(MAKE) unit F=$(CROSS_DEB_ARCH)
	ENVD_TEST_IMAGES=busybox-$(CROSS_DEB_ARCH) scripts/pytest -q tests/guest/test_sdk.py \
		tests/sdk/slow_test_clone.py $(PYTEST_FLAGS)
