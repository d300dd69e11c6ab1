# The image for slow_test_init.py.

build/rootfs/nfs-%.tar: tests/guest/nfs/make-image rootfs/make-debian
	$(call say,ROOTFS)
	scripts/setup kmod mmdebstrap
	$< $* $@

$(eval $(call image,build/rootfs/nfs.ext4,build/rootfs/nfs-$(DEB_ARCH).tar,build/envd))
test-guest: build/rootfs/nfs.ext4
