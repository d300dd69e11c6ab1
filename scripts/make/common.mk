# What every other fragment uses.

.DELETE_ON_ERROR:
.PHONY: FORCE generated
ifndef V
.SILENT:
endif

# $(call say,VERB): the first line of a recipe. Names the target, and makes its directory.
say = @printf '  %-7s %s\n' $1 $@; mkdir -p $(@D)

# $(call hash,FILES): a short digest of their contents.
hash = $(shell cat $1 | sha256sum | cut -c 1-12)

# $(eval $(call record,FILE,VARIABLE)): FILE changes when the value of VARIABLE does, so that a
# target can depend on a value.
define record
ifneq ($$(strip $$(file <$1)),$$(strip $$($2)))
$1: FORCE
endif
$1: export VALUE := $$($2)
$1:
	@mkdir -p $$(@D); printf '%s\n' "$$$$VALUE" >$$@
endef

# Its prerequisites are made before any source is compiled or linted.
generated:
