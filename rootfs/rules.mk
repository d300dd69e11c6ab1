# make rootfs: build/rootfs/{busybox,debian}.ext4, for this machine's architecture.

BAKE := rootfs/bake rootfs/image.py rootfs/envd.service rootfs/envd.openrc
AS_ROOT := $(if $(filter 0,$(shell id -u)),,fakeroot)

.PHONY: rootfs
rootfs: build/rootfs/busybox.ext4 build/rootfs/debian.ext4

build/rootfs/busybox-%.tar: rootfs/make-busybox
	$(call say,ROOTFS)
	$< $* $@

build/rootfs/debian-%.tar: rootfs/make-debian
	$(call say,ROOTFS)
	scripts/setup mmdebstrap
	$< $* $@ systemd-sysv

# $(eval $(call image,DISK,TAR,BINARY))
define image
$1: $2 $3 $(BAKE)
	$$(call say,BAKE)
	$(AS_ROOT) rootfs/bake $2 --binary $3 --ext4 $$@ >$$@.log
endef

$(foreach name,busybox debian,\
	$(eval $(call image,build/rootfs/$(name).ext4,build/rootfs/$(name)-$(DEB_ARCH).tar,build/envd)))
