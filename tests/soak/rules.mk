# make soak runs the long soak on the release build, and make soak-tsan a short one under
# ThreadSanitizer.

SOAK = scripts/pytest -q -rP --build=release tests/soak/test_soak.py

tsan.cc = gcc
tsan.flags = -O1 -fsanitize=thread
$(eval $(call flavour,tsan))
build/tsan/envd: $(call objects,tsan,tests/soak/suppressions.c)

.PHONY: soak soak-tsan
soak: build/envd
	SOAK_SECONDS=$(or $(SOAK_SECONDS),1800) $(SOAK) tests/soak/slow_test_timeouts.py

soak-tsan: build/envd build/tsan/envd
	SOAK_SECONDS=$(or $(SOAK_SECONDS),60) SOAK_BINARY=$(CURDIR)/build/tsan/envd $(SOAK)
