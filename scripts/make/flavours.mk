# A flavour is one way to compile everything, into build/NAME/. To add one, set these and then
# $(eval $(call flavour,NAME)):
#
#   NAME.cc       the compiler
#   NAME.flags    added when compiling and when linking
#   NAME.sysroot  for a static build on musl; without it, the machine's glibc and libraries
#   NAME.run      what runs its programs, if this machine cannot

# $(call objects,FLAVOUR,SOURCES)
objects = $(2:%.c=build/$1/obj/%.o)

# $(eval $(call program,FLAVOUR,TARGET,SOURCES)): links SOURCES with all of the daemon but main.c.
define program
$2: $(call objects,$1,$3) build/$1/libenvd.a
	$$(call say,LINK)
	$$($1.cc) $$($1.flags) $$(LDFLAGS) -o $$@ $$(filter %.o,$$^) $$(filter %.a,$$^) $$(LDLIBS)
endef

define flavour
FLAVOURS += $1
$1.compile = $$($1.cc) $$(CPPFLAGS) $$(CFLAGS) $$($1.flags) $$(WARNINGS)
$1.members = $(call objects,$1,$(SOURCES) $(MESSAGES) $(H2O_SOURCES))
$$(eval $$(call record,build/$1/command,$1.compile))
$$(eval $$(call record,build/$1/members,$1.members))

build/$1/obj/%.o: %.c build/$1/command $(H2O_READY) $($1.sysroot:%=%/ready) | generated
	$$(call say,CC)
	$$($1.compile) -MD -MP -c -o $$@ $$<

# Generated and third-party code is not held to our warnings.
build/$1/obj/build/%.o: private WARNINGS = -w
build/$1/obj/envd/main.o: private CPPFLAGS += -DENVD_COMMIT='"$(COMMIT)"'
build/$1/obj/envd/main.o: build/commit

build/$1/libenvd.a: $$($1.members) build/$1/members
	$$(call say,AR)
	rm -f $$@
	ar qcsD $$@ $$($1.members)

$(call program,$1,build/$1/envd,envd/main.c)
-include $(shell find build/$1/obj -name '*.d' 2>/dev/null)
endef

# Their time goes on system calls, so they are compiled for size.
SMALL_FOLDERS := cli daemon filesystem/watch fsutil host pid1 ports sandbox spawn

# $(eval $(call musl_flavour,NAME,ARCH)): the daemon as it is released. -B makes the compiler take
# musl's start files; the musl-gcc wrapper would link a dynamic executable instead.
define musl_flavour
$1.cc = $2-linux-gnu-gcc
$1.sysroot = $(call sysroot,$2)
$1.run = $(if $(filter $2,$(ARCH)),,qemu-$2)
$1.flags = -O2 -fPIE -static-pie -fstack-protector-strong -fstack-clash-protection \
	-fno-asynchronous-unwind-tables -fno-unwind-tables \
	-nostdinc -isystem $$($1.sysroot)/include -iwithprefix include -B$$($1.sysroot)/lib \
	-ffile-prefix-map=$(CURDIR)=. -ffile-prefix-map=$$($1.sysroot)=sysroot $(EXTRA_CFLAGS)
$$(eval $$(call flavour,$1))
$(foreach folder,$(SMALL_FOLDERS),build/$1/obj/envd/$(folder)/%.o): private $1.flags += -Os
build/$1/envd: build/gen/hot.ld build/gen/cold.ld
build/$1/envd: private LDFLAGS += -Wl,-T,build/gen/hot.ld,-T,build/gen/cold.ld
# Debian 12's linker packs relocations only for x86-64.
$(if $(filter x86_64,$2),build/$1/envd: private LDFLAGS += -z pack-relative-relocs)
endef

# Puts the code that a resumed sandbox runs first on few pages. A stale name is harmless.
# musl's functions in assembly have no sections of their own, so they go by their files.
build/gen/hot.ld: scripts/make/hot-functions scripts/make/flavours.mk
	$(call say,GEN)
	{ echo 'SECTIONS { .text.hot : {'; sed '/^#/d; s/.*/*(.text.&)/' $<; \
		printf '*libc.a:%s.*o(.text)\n' memcpy memmove memset clone; \
		echo '} } INSERT BEFORE .text;'; } >$@

# A page fault also maps its neighbours, but not across segments. So code that an idle daemon never
# runs gets a segment of its own: the client but for its dispatch, tar, gzip and HTTP/2.
COLD_SOURCES := $(filter-out %/cli.c,$(filter envd/cli/% envd/fsutil/tar/% \
	%/exchange.c %/http2.c,$(SOURCES)))
build/gen/cold.ld: $(COLD_SOURCES) scripts/make/flavours.mk
	$(call say,GEN)
	{ echo 'SECTIONS { . = ALIGN(4096); .text.cold : { *libisal.a:*(.text .text.*)'; \
		echo '*libnghttp2.a:*(.text .text.*)'; \
		printf '*libenvd.a:%s(.text .text.*)\n' $(notdir $(COLD_SOURCES:.c=.o)); \
		echo '} . = ALIGN(4096); } INSERT AFTER .eh_frame;'; } >$@

$(eval $(call record,build/commit,COMMIT))
$(eval $(call musl_flavour,release,$(ARCH)))
$(eval $(call musl_flavour,$(CROSS_DEB_ARCH),$(CROSS_ARCH)))

asan.cc = gcc
asan.flags = -O1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
$(eval $(call flavour,asan))
