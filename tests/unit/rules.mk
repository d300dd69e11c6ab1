# make unit runs every tests/unit/NAME_test.c; T='NAME...' picks some, and F=FLAVOUR another build.
# The other C files here are linked into each test.

UNIT_SUPPORT := $(filter-out %_test.c,$(wildcard tests/unit/*.c))
UNIT_FLAVOUR := $(or $(F),asan)
UNIT_BUILD := build/$(UNIT_FLAVOUR)/unit
UNIT_SOURCES := $(wildcard tests/unit/*_test.c)

ifdef $(UNIT_FLAVOUR).sysroot
# libinotifytools is not built for musl, so the tests that use it run on glibc alone.
UNIT_SOURCES := $(shell grep -L inotifytools $(UNIT_SOURCES) </dev/null)
UNIT_LIBS := -lcheck
else
UNIT_LIBS := -lcheck_pic -lsubunit -linotifytools
endif
UNIT_TESTS := $(UNIT_SOURCES:tests/unit/%_test.c=%)

$(UNIT_BUILD)/%: private LDLIBS += $(UNIT_LIBS)
$(foreach name,$(UNIT_TESTS),$(eval $(call program,$(UNIT_FLAVOUR),$(UNIT_BUILD)/$(name),\
	tests/unit/$(name)_test.c $(UNIT_SUPPORT))))

# User-mode emulation has no seccomp or mount ids, and renames the process. make test-dist runs
# these in a guest instead.
NEED_A_KERNEL := command fsutil mount_point seccomp
UNIT_DEFAULT := $(filter-out $(if $($(UNIT_FLAVOUR).run),$(NEED_A_KERNEL)),$(UNIT_TESTS))

.PHONY: unit $(UNIT_TESTS:%=unit-%)
unit: $(addprefix unit-,$(or $(T:%_test=%),$(UNIT_DEFAULT)))

# Check's 4 s limit is for catching hangs, and a busy machine can take that long.
$(UNIT_TESTS:%=unit-%): unit-%: $(UNIT_BUILD)/%
	CK_TIMEOUT_MULTIPLIER=10 $($(UNIT_FLAVOUR).run) $<
