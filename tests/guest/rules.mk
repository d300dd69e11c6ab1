# What the guest tests boot. make test covers the busybox image; make test-guest adds the others.

.PHONY: guest
guest: build/guest/$(DEB_ARCH)/initramfs build/rootfs/busybox.ext4
test-clients: guest

build/guest/%/initramfs: tests/guest/make-kernel tests/guest/initramfs-init
	$(call say,KERNEL)
	$< $* $(@D)
