# The client spends its time waiting, so the released builds compile it for size.
$(foreach name,release $(CROSS_DEB_ARCH),\
	$(eval build/$(name)/obj/envd/cli/%.o: private $(name).flags += -Os))
