.PHONY: run test-clients

# BOOT_FLAGS adds options or disks, as in BOOT_FLAGS='--network app.ext4'.
run:
	@scripts/setup --build
	@scripts/setup e2fsprogs fakeroot python3 python3-venv
	@$(MAKE) build/rootfs/busybox.ext4
	@MAKEFLAGS= scripts/run $(BOOT_FLAGS)

# PYTEST_FLAGS picks tests, as in PYTEST_FLAGS='--build=asan -k watch'.
test-clients: build/envd build/asan/envd
	@scripts/setup-clients
	@scripts/pytest -q -n2 tests $(PYTEST_FLAGS)
