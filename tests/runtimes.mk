# Other versions of the interpreters, from conda-forge, and the tables that are made from them.

RUNTIMES_DIR ?= build/runtimes
python_VERSIONS := 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t
LANGUAGES := $(patsubst daemon/runtime/%/fields.in,%,$(wildcard daemon/runtime/*/fields.in))
installed = $(addprefix $(RUNTIMES_DIR)/$(1)-,$($(1)_VERSIONS))
GENERATE_LAYOUT = $(PYTHON) -B daemon/runtime/generate.py $(1) $(call installed,$(1))

.PHONY: layouts

# A name such as python-3.13t stands for the free-threaded build.
$(RUNTIMES_DIR)/%:
	@command -v micromamba >/dev/null || { echo "$* comes from conda-forge: install micromamba"; exit 1; }
	@echo "FETCH $*"
	@micromamba create --yes --quiet --override-channels --channel conda-forge --prefix $(abspath $@) \
		$(if $(filter %t,$*),python-freethreading=$(*:python-%t=%),$(subst -,=,$*)) >/dev/null \
		|| { rm -rf $@; exit 1; }

layouts: $(LANGUAGES:%=layouts-%)

.SECONDEXPANSION:
layouts-%: $$(call installed,$$*)
	@.ci/packages build layouts
	$(call GENERATE_LAYOUT,$*) >$(BUILD)/$@.inc && mv $(BUILD)/$@.inc daemon/runtime/$*/layouts.inc
