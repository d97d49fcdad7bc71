# Other versions of the runtimes, from conda-forge, and the tables that are made from them.

RUNTIMES_DIR ?= build/runtimes
python_VERSIONS := 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t
ruby_VERSIONS := 3.1 3.2 3.3 3.4
php_VERSIONS := 8.0 8.1 8.5
openjdk_VERSIONS := 21 25
nodejs_VERSIONS := 18 22 24
LANGUAGES := $(patsubst daemon/runtime/%/fields.in,%,$(wildcard daemon/runtime/*/fields.in))
installed = $(addprefix $(RUNTIMES_DIR)/$(1)-,$($(1)_VERSIONS))
# What the tables are measured in. conda-forge lacks some of it, which Debian's suites have.
python_HEADERS = $(call installed,python)
ruby_HEADERS = $(call installed,ruby)
php_HEADERS = $(addprefix $(RUNTIMES_DIR)/php-,8.0 8.1 8.2-headers 8.4-headers 8.5)

.PHONY: layouts test-runtimes

# A name is PACKAGE-VERSION or PACKAGE-latest, and python-3.13t is the free-threaded build.
specification = $(if $(filter %-latest,$(1)),$(1:-latest=),$(if $(filter %t,$(1)),\
	python-freethreading=$(1:python-%t=%),$(subst -,=,$(1))))
$(RUNTIMES_DIR)/%:
	@command -v micromamba >/dev/null || { echo "$* comes from conda-forge: install micromamba"; exit 1; }
	@echo "FETCH $*"
	@micromamba create --yes --quiet --override-channels --channel conda-forge --prefix $(abspath $@) \
		$(call specification,$*) >/dev/null \
		|| { rm -rf $@; exit 1; }

$(RUNTIMES_DIR)/php-8.2-headers:
	tests/runtimes/fetch.sh $@ bookworm package php8.2-dev
$(RUNTIMES_DIR)/php-8.4-headers:
	tests/runtimes/fetch.sh $@ trixie package php8.4-dev
$(RUNTIMES_DIR)/ruby-3.3-source:
	tests/runtimes/fetch.sh $@ trixie source ruby3.3
$(RUNTIMES_DIR)/ruby-3.4-source:
	tests/runtimes/fetch.sh $@ experimental source ruby3.4
# Its interpreters are stripped, and are run inside it as in a container.
$(RUNTIMES_DIR)/debian-13:
	tests/runtimes/fetch.sh $@ trixie root python3 ruby php-cli
$(RUNTIMES_DIR)/debian-12:
	tests/runtimes/fetch.sh $@ bookworm root nodejs

# ONLY='python-3.9 ruby-3.4' picks installations, and ONLY=ends each runtime's oldest and newest.
# Without it, the tables are also checked against the headers.
ENDS := python-3.9 python-3.14 python-3.14t ruby-3.4 php-8.0 php-8.5 openjdk-25 nodejs-18 nodejs-24
ALL_RUNTIMES = $(foreach name,$(LANGUAGES) openjdk nodejs,$(call installed,$(name))) \
	$(RUNTIMES_DIR)/debian-12 $(RUNTIMES_DIR)/debian-13
TESTED = $(if $(ONLY),$(addprefix $(RUNTIMES_DIR)/,$(ONLY:ends=$(ENDS))),$(ALL_RUNTIMES))

test-runtimes: $(if $(ONLY),,$(LANGUAGES:%=$(BUILD)/layouts/%.inc))
	$(foreach made,$^,diff daemon/runtime/$(basename $(notdir $(made)))/layouts.inc $(made) &&) true
	@.ci/packages build test
	@$(MAKE) $(PARALLEL) all
	@$(MAKE) --no-print-directory $(TESTED)
	PMCD_RUNTIMES='$(TESTED)' $(PYTEST) -n $(TEST_JOBS) -m each_runtime tests/system

layouts: $(LANGUAGES:%=$(BUILD)/layouts/%.inc)
	$(foreach name,$(LANGUAGES),cp $(BUILD)/layouts/$(name).inc daemon/runtime/$(name)/layouts.inc;)

$(BUILD)/layouts/ruby.inc: | $(RUNTIMES_DIR)/ruby-3.3-source $(RUNTIMES_DIR)/ruby-3.4-source

.SECONDEXPANSION:
$(BUILD)/layouts/%.inc: daemon/runtime/generate.py daemon/runtime/%/fields.in \
		daemon/runtime/%/headers.py | $$($$*_HEADERS)
	@.ci/packages build layouts
	@mkdir -p $(@D)
	$(PYTHON) -B $< $* $($*_HEADERS) >$@
