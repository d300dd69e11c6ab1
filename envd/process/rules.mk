# These run once for each command, not for each chunk, so the released builds compile them for size.
$(foreach name,release $(CROSS_DEB_ARCH),\
	$(foreach file,messages oom_notice process session shell start,\
	$(eval build/$(name)/obj/envd/process/$(file).o: private $(name).flags += -Os)))
