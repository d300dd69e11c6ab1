# make fuzz runs each libFuzzer target for FUZZ_SECONDS; T='NAME...' picks some. What they learn
# stays in build/fuzz/corpus, and a finding goes to build/fuzz/NAME-crash-*.
# make fuzz-replay runs the seeds through the sanitizer build, and needs no clang.

FUZZ_SECONDS = 600
FUZZ_TARGETS := $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
fuzz_sources = tests/fuzz/$1_fuzz.c $(if $(filter http%,$1),tests/fuzz/echo_server.c)

# The warnings are gcc's to give.
fuzz.cc = clang
fuzz.flags = -O1 -w -fno-omit-frame-pointer -fsanitize=fuzzer-no-link,address,undefined \
	-fno-sanitize-recover=all
$(eval $(call flavour,fuzz))
# h2o finds the end of an empty vector by adding 0 to a null pointer.
build/fuzz/obj/build/h2o/%.o: private fuzz.flags += -fno-sanitize=pointer-overflow

# Coverage tables keep alive h2o's unused functions, which call files that are not compiled.
build/fuzz/bin/%: private LDFLAGS += -fsanitize=fuzzer -Wl,--unresolved-symbols=ignore-all
$(foreach name,$(FUZZ_TARGETS),\
	$(eval $(call program,fuzz,build/fuzz/bin/$(name),$(call fuzz_sources,$(name))))\
	$(eval $(call program,asan,build/asan/replay/$(name),\
		$(call fuzz_sources,$(name)) tests/fuzz/replay.c)))

build/fuzz/seeds: tests/fuzz/seeds.py
	$(call say,SEEDS)
	scripts/setup-clients pytest
	rm -rf $@
	PYTHONPATH=tests $(CACHE)/venv/bin/python $< $@

.PHONY: fuzz fuzz-replay $(FUZZ_TARGETS:%=fuzz-%) $(FUZZ_TARGETS:%=replay-%)
fuzz:
	scripts/setup clang libclang-rt-dev llvm
	$(MAKE) $(addprefix fuzz-,$(or $(T),$(FUZZ_TARGETS)))

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: build/fuzz/bin/% build/fuzz/seeds
	mkdir -p build/fuzz/corpus/$*
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=20000 -timeout=30 -artifact_prefix=build/fuzz/$*- \
		build/fuzz/corpus/$* build/fuzz/seeds/$* 2>build/fuzz/$*.log || \
		{ tail -n 60 build/fuzz/$*.log; exit 1; }
	echo "$*: $$(tail -n 1 build/fuzz/$*.log)"

fuzz-replay: $(FUZZ_TARGETS:%=replay-%)
$(FUZZ_TARGETS:%=replay-%): replay-%: build/asan/replay/% build/fuzz/seeds
	$< build/fuzz/seeds/$*/*
