# What the tests of injected faults need: a wrapper, and the daemon with allocations that can fail.

test-clients: build/tools/supervised build/release/envd-faulty

build/tools/supervised: tests/faults/supervised.c
	$(call say,CC)
	gcc -D_GNU_SOURCE $(CFLAGS) $(WARNINGS) -o $@ $< -lseccomp

build/release/envd-faulty: private LDFLAGS += -Wl,--wrap=malloc,--wrap=realloc
$(eval $(call program,release,build/release/envd-faulty,envd/main.c tests/faults/allocator.c))
