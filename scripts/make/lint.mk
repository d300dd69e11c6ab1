# make lint checks every source, and make format rewrites them. FILES='PATH...' narrows either to
# some files or directories.

LINTED := $(sort $(shell find $(or $(FILES),$(wildcard .ci docs envd rootfs scripts tests third_party)) \
	-name __pycache__ -prune -o -type f -print))
scripts_in = $(shell awk 'FNR == 1 && /^#!.*$1/ { print FILENAME } { nextfile }' $(LINTED) /dev/null)
C_FILES = $(filter %.c %.h,$(LINTED))
SHELL_FILES = $(sort $(filter %.sh,$(LINTED)) $(call scripts_in,(sh|openrc-run)$$))
PYTHON_FILES = $(sort $(filter %.py,$(LINTED)) $(call scripts_in,python))
TYPED_FILES = $(filter-out tests/%,$(PYTHON_FILES))
JAVASCRIPT_FILES = $(filter %.js %.mjs,$(LINTED))

# $(call on,FILES,COMMAND): nothing if there are no files.
on = $(if $1,$2 $1)

.PHONY: format lint lint-c lint-includes lint-javascript lint-manual lint-python lint-shell
lint: lint-c lint-includes lint-javascript lint-manual lint-python lint-shell

format:
	$(call on,$(C_FILES),clang-format -i)
	$(call on,$(PYTHON_FILES),scripts/lint/run ruff check --quiet --select=I --fix)
	$(call on,$(PYTHON_FILES),scripts/lint/run ruff format --quiet)

lint-c: $(patsubst %.c,build/lint/%.tidy,$(filter %.c,$(LINTED)))
	$(call on,$(C_FILES),clang-format --dry-run --Werror)

build/lint/%.tidy: %.c .clang-tidy $(H2O_READY) | generated
	$(call say,TIDY)
	gcc $(CPPFLAGS) -MM -MP -MT $@ -MF $@.d $<
	clang-tidy --quiet $< -- $(CPPFLAGS) $(CFLAGS) -fno-caret-diagnostics -DENVD_COMMIT='"0000000"'
	touch $@
-include $(shell find build/lint -name '*.d' 2>/dev/null)

lint-includes:
	scripts/lint/includes envd

lint-javascript:
	$(call on,$(JAVASCRIPT_FILES),scripts/lint/run eslint)

lint-manual:
	$(call on,$(filter %.1 %.8,$(LINTED)),mandoc -T lint -W warning)

lint-python:
	$(call on,$(PYTHON_FILES),scripts/lint/run ruff check --quiet)
	$(call on,$(PYTHON_FILES),scripts/lint/run ruff format --quiet --diff)
	$(call on,$(TYPED_FILES),scripts/lint/run mypy --strict --scripts-are-modules --no-error-summary)

lint-shell:
	$(call on,$(SHELL_FILES),shellcheck)
