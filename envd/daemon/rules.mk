# The system-call filter is compiled here, on the build machine, for every architecture at once.

build/tools/seccomp-allowlist: envd/daemon/seccomp/allowlist.c envd/base/util.h
	$(call say,CC)
	gcc -D_GNU_SOURCE -Ienvd $(CFLAGS) $(WARNINGS) -o $@ $< -lseccomp

generated: build/gen/seccomp_program.h
build/gen/seccomp_program.h: build/tools/seccomp-allowlist
	$(call say,BPF)
	$< >$@

# Reflection hands out proto/ as protoc sees it, before "optional" is rewritten for protobuf-c.

SERVED_PROTOS := $(sort $(shell grep -rl '^service ' proto))

generated: build/gen/schema_bytes.h
build/gen/schema_bytes.h: $(SERVED_PROTOS)
	$(call say,PROTO)
	protoc -Iproto -I/usr/include --include_imports --descriptor_set_out=$@.pb $^
	od -An -v -tu1 $@.pb | sed -E 's/[0-9]+/&,/g' >$@
