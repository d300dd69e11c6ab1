# These run once for each command, not for each chunk, so the released builds compile them for size.
$(foreach name,release $(CROSS_DEB_ARCH),\
	$(foreach file,messages oom_notice process shell shell_state start supervisor,\
	$(eval build/$(name)/obj/envd/process/$(file).o: private $(name).flags += -Os)))

# What follows "# part NAME" in a .sh file becomes the C string NAME, without its comments and
# indentation. A line that ends in a backslash loses its newline.
generated: build/gen/shell_code.h
build/gen/shell_code.h: $(wildcard envd/process/*.sh)
	$(call say,GEN)
	sed -E -e '/^# part /{s/# part (\w+)/\n#define \1 \\/; b}' -e '/^\s*(#|$$)/d' \
		-e 's/^\s+//; s/[\\"]/\\&/g; s/.*/"&\\n" \\/; s/\\\\\\n" \\$$/" \\/' $^ >$@
	echo >>$@
