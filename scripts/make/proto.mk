# Messages: ROOT/a/b.proto becomes build/gen/a/b.pb-c.c and .h.

# protoc-c refuses proto3's "optional". A oneof of one field has the same bytes on the wire.
OPTIONAL_TO_ONEOF := s/^(\s*)optional (\S+) (\w+) = ([^;]*);/\1oneof has_\3 { \2 \3 = \4; }/

# musl's macros of these names would mangle the fields that share them.
UNDEFINE_STREAMS := 1i \#include <stdio.h>\n\#undef stdin\n\#undef stdout\n\#undef stderr

# $(eval $(call protos,VARIABLE,ROOT,FILES)): generates FILES, which are under ROOT, and appends the
# C files to VARIABLE.
define protos
$1 += $(3:$2/%.proto=build/gen/%.pb-c.c)
generated: $(3:$2/%.proto=build/gen/%.pb-c.c)
$(3:$2/%.proto=build/gen/%.pb-c.c): $(3:$2/%=build/gen/%)
$(3:$2/%=build/gen/%): build/gen/%: $2/% scripts/make/proto.mk
	mkdir -p $$(@D)
	sed -E '$$(OPTIONAL_TO_ONEOF)' $$< >$$@
endef

build/gen/%.pb-c.c build/gen/%.pb-c.h: build/gen/%.proto
	$(call say,PROTO)
	protoc-c -Ibuild/gen -I/usr/include --c_out=build/gen $<
	sed -i '$(UNDEFINE_STREAMS)' build/gen/$*.pb-c.h

$(eval $(call protos,MESSAGES,/usr/include,/usr/include/google/protobuf/timestamp.proto))
$(eval $(call protos,MESSAGES,proto,$(sort $(shell find proto -name '*.proto'))))
