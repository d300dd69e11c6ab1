# make test boots the busybox image. make test-guest adds Debian, with systemd and with OpenRC.

.PHONY: guest test-guest
guest: build/guest/$(DEB_ARCH)/initramfs build/rootfs/busybox.ext4
test-clients: guest

test-guest: guest build/rootfs/debian.ext4 build/rootfs/openrc.ext4
	scripts/setup-clients python
	ENVD_TEST_IMAGES='busybox debian' scripts/pytest -q tests/guest/test_sdk.py \
		tests/guest/slow_test_*.py $(PYTEST_FLAGS)
	ENVD_TEST_IMAGE=debian scripts/pytest -q tests/local/test_life_cycle.py \
		tests/local/*test_boot.py $(PYTEST_FLAGS)

include tests/guest/nfs/rules.mk
