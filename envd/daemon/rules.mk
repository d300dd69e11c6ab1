# The system-call filter is compiled here, on the build machine, for every architecture at once.

build/tools/seccomp-allowlist: envd/daemon/seccomp/allowlist.c envd/base/util.h
	$(call say,CC)
	gcc -D_GNU_SOURCE -Ienvd $(CFLAGS) $(WARNINGS) -o $@ $< -lseccomp

generated: build/gen/seccomp_program.h
build/gen/seccomp_program.h: build/tools/seccomp-allowlist
	$(call say,BPF)
	$< >$@
