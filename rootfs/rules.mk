# make rootfs: build/rootfs/{busybox,debian}.ext4, for this machine's architecture. The other
# images here are for tests.

BAKE := $(addprefix rootfs/,bake container_image.py image.py image_output.py progress.py \
	00-envd-path.sh envd.openrc envd.service)
AS_ROOT := $(if $(filter 0,$(shell id -u)),,fakeroot)

.PHONY: rootfs
rootfs: build/rootfs/busybox.ext4 build/rootfs/debian.ext4

build/rootfs/busybox-%.tar: rootfs/make-busybox
	$(call say,ROOTFS)
	$< $* $@

build/rootfs/debian-%.tar: rootfs/make-debian
	$(call say,ROOTFS)
	scripts/setup mmdebstrap
	$< $* $@ busybox systemd-sysv

build/rootfs/openrc-%.tar: rootfs/make-debian
	$(call say,ROOTFS)
	scripts/setup mmdebstrap
	$< $* $@ openrc sysvinit-core

# $(eval $(call image,DISK,TAR,BINARY))
define image
$1: $2 $3 $(BAKE)
	$$(call say,BAKE)
	$(AS_ROOT) rootfs/bake $2 --binary $3 --ext4 $$@ >$$@.log
endef

$(foreach name,busybox debian openrc,\
	$(eval $(call image,build/rootfs/$(name).ext4,build/rootfs/$(name)-$(DEB_ARCH).tar,build/envd)))
$(eval $(call image,build/rootfs/busybox-$(CROSS_DEB_ARCH).ext4,\
	build/rootfs/busybox-$(CROSS_DEB_ARCH).tar,build/dist/envd-$(CROSS_DEB_ARCH)))

# The kernel for rootfs/boot and the guest tests.
build/guest/%/initramfs: rootfs/make-kernel rootfs/initramfs-init
	$(call say,KERNEL)
	$< $* $(@D)
