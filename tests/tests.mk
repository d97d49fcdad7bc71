# Tests, benchmarks and linters. The Makefile includes this.

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(call objects,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
PYTEST = PMCD_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1 $(PYTHON) -m pytest -q -ra -p no:cacheprovider
# More than there are CPUs, since many tests mostly wait.
TEST_JOBS ?= $(shell n=$$(nproc); echo $$((n < 6 ? n + 2 : 8)))
C_FILES = $(shell find lib daemon client tests docs -name '*.[ch]' -o -name '*.cc')
BLACK = $(PYTHON) -m black --quiet --line-length 100
ESLINT = NODE_PATH=/usr/share/nodejs eslint --format unix --no-eslintrc --config .ci/eslint.json
SHELL_FILES = .ci/run .ci/layers .ci/packages debian/postrm debian/late-depends $(COMPLETIONS) $(shell find tests -name '*.sh')

.PHONY: test test-programs test-unit test-system test-long test-perf test-chdb test-threads soak bench picture lint lint-js format tidy
.SECONDARY:

test:
	@.ci/packages build test
	@$(MAKE) $(PARALLEL) test-programs
	@$(MAKE) --no-print-directory test-unit
	@$(MAKE) --no-print-directory test-system

test-programs: all $(UNIT_TESTS)

test-unit: $(UNIT_TESTS)
	@status=0; for test in $^; do $$test || status=1; done; exit $$status

# ONLY='attach and not churn' picks tests by name. Those marked `alone` are upset by load, so they
# wait until the others are over.
test-system: all
ifdef ONLY
	$(PYTEST) tests/system -m 'not long' -k '$(ONLY)'
else
	$(PYTEST) tests/system -m 'not long and not alone$(if $(SANITIZE),, and not costly)' -n $(TEST_JOBS)
	$(PYTEST) tests/system -m 'not long and alone'
endif

test-long:
	@.ci/packages build test long
	@$(MAKE) $(PARALLEL) all build/promtool build/clickhouse-server build/release-1 \
		build/servers build/viewers build/runtimes/go-1.23
	$(PYTEST) tests/system -m '(long or costly) and not alone' -n $(TEST_JOBS) --dist loadgroup
	$(PYTEST) tests/system -m 'long and alone'

# What depends on how stacks are copied, once more without BPF.
test-perf:
	@.ci/packages build test
	@$(MAKE) $(PARALLEL) all
	PMCD_CAPTURE=perf $(PYTEST) -m 'not long and not alone' -n $(TEST_JOBS) $(wildcard tests/system/test_hard_*.py) \
		$(addprefix tests/system/test_,differential.py assembly.py losses.py off_cpu.py sampling.py)

# Unpacked from Debian's packages, since installing those would start their servers.
build/promtool: PACKAGE := prometheus
build/clickhouse-server: PACKAGE := clickhouse-server
build/promtool build/clickhouse-server:
	@mkdir -p $@.d
	cd $@.d && { apt-get -qq download $(PACKAGE) || { apt-get -qq update; apt-get -qq download $(PACKAGE); }; }
	@dpkg-deb --fsys-tarfile $@.d/*.deb | tar -xO --wildcards './usr/*bin/$(@F)' >$@ && chmod +x $@ && rm -r $@.d

build/servers:
	@rm -rf $@.d && mkdir -p $@.d
	cd $@.d && apt-get -qq update && apt-get -qq download nginx \
		$$(apt-cache depends postgresql | grep -om1 'postgresql-[0-9]\+')
	@cd $@.d && for package in *.deb; do dpkg-deb -x $$package root; done
	@mv $@.d/root $@ && rm -r $@.d

# The readers of two export formats, from their makers.
build/viewers: | build/runtimes/nodejs-24
	PATH=$(abspath $|)/bin:$$PATH npm install --silent --ignore-scripts --no-audit --prefix $@.d \
		speedscope@1.25.0 @firefox-devtools/profiler-cli@0.10.0
	@mv $@.d/node_modules $@ && rm -r $@.d

# The programs of an earlier release, for the tests that mix them with today's.
build/release-1: COMMIT := 71ad16ba67d41601fa4104acbf83b6347c2bcafe
build/release-%:
	@git cat-file -e $(COMMIT) || { echo "$@ is built from git: use a clone with all its history"; exit 1; }
	@rm -rf $@.d && mkdir -p $@.d && git archive $(COMMIT) | tar -xC $@.d
	@echo "MAKE $@"
	@$(MAKE) -s -C $@.d BUILD=build SANITIZE= WERROR= CFLAGS=-O0 CPPFLAGS=-w all >/dev/null
	@rm -r $@.d/build/obj && mv $@.d/build $@ && rm -r $@.d

# Without the kills, since chDB aborts when a peer resets a connection.
test-chdb:
	@.ci/packages build test
	@$(MAKE) $(PARALLEL) all build/libchdb.so
	CLICKHOUSE_SERVER=tests/support/chdb_server.py $(PYTEST) tests/system/test_fleet*.py -k 'not kills'

build/libchdb.so:
	@mkdir -p $@.d
	cd $@.d && npm pack --silent @chdb/lib-linux-x64-gnu@26.7.3-stable.1
	@tar -xOf $@.d/*.tgz package/$(@F) >$@ && rm -r $@.d

# Between them these tests make every thread of the daemon work beside the others.
THREAD_TESTS := test_persist.py test_faults.py test_retention.py::test_age_takes_all_that_belongs_to_old_samples \
	$(addprefix test_daemon.py::test_,many_clients_and_recordings_at_once sigterm_stores_everything \
		clients_that_vanish_in_the_middle_of_requests the_daemon_survives_its_inspectors) \
	test_database.py::test_delete_removes_every_row_of_one_recording \
	test_debug_info.py::test_resolve_names_again_and_never_makes_it_worse \
	test_counting.py::test_intervals_add_up_and_are_printed_as_they_pass

# ThreadSanitizer takes any clone() for a fork, and is lost after one that shares memory.
build/thread/obj/daemon/pmu/exit_reports.o: CPPFLAGS += -Dclone=__clone

test-threads:
	@.ci/packages build test
	@$(MAKE) $(PARALLEL) SANITIZE=thread BUILD=build/thread build/thread/pmcd build/thread/pmcctl
	SANITIZE=thread $(subst $(abspath $(BUILD)),$(abspath build/thread),$(PYTEST)) -n $(TEST_JOBS) \
		$(addprefix tests/system/,$(THREAD_TESTS))

$(BUILD)/obj/tests/%.o: INCLUDES := -Idaemon -Itests

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(UNIT_SUPPORT) $(BUILD)/obj/daemon.a $(BUILD)/obj/lib.a
	@mkdir -p $(@D)
	@$(LINK) -pie -o $@ $^ $(DAEMON_LIBS) -lcmocka

bench:
	@.ci/packages build test long bench
	@$(MAKE) $(PARALLEL) all build/clickhouse-server build/servers
	$(if $(filter spies,$(or $(ONLY),spies)),@$(MAKE) -s $(addprefix build/runtimes/,py-spy-latest rbspy-latest))
	$(if $(filter compiled,$(or $(ONLY),compiled)),@.ci/packages lint && $(MAKE) -s build/runtimes/openjdk-21)
	PMCD_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) -B tests/bench/$(if $(AGAINST),against.py $(AGAINST),bench.py) $(ONLY)

picture:
	@.ci/packages build test long
	@$(MAKE) $(PARALLEL) all
	PMCD_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) -B tests/bench/picture.py docs/page.png

SOAK_MINUTES ?= 20
soak:
	@.ci/packages build test
	@$(MAKE) $(PARALLEL) all
	PMCD_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) -B tests/bench/soak.py $(SOAK_MINUTES)

format:
	clang-format -i $(C_FILES)
	$(BLACK) tests daemon

lint:
	@.ci/packages build lint
	.ci/layers
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck $(SHELL_FILES)
	@! grep -rnE '^ *(from|import) (test_|conftest)' tests || { echo "move what tests share to tests/support"; exit 1; }
	$(BLACK) --check --diff tests daemon
	$(PYTHON) -m flake8 --max-line-length 100 --extend-ignore E203 tests daemon
	$(PYTHON) -m mypy --strict --cache-dir $(BUILD)/mypy --explicit-package-bases \
		$(shell find daemon -name '*.py')
	@$(MAKE) --no-print-directory lint-js
	@$(MAKE) $(PARALLEL) tidy

lint-js:
	$(ESLINT) --env browser --parser-options sourceType:module client/web/page
	$(ESLINT) --env browser lib/export/svg.js
	$(ESLINT) --env node $(shell find tests -name '*.js')
	tsc --project .ci/tsconfig.json

tidy: $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

# The budget of clang's own shallow mode. The full one takes three times as long.
SHALLOW := -Xclang -analyzer-config -Xclang max-nodes=75000

TIDY_FLAGS = $(LANGUAGE) -Idaemon -Iclient -Itests -Ilib/pmcd -DBPF_OBJECTS='""'
$(BUILD)/tidy/%_jni.c.ok: TIDY_FLAGS += $(addprefix -isystem ,$(dir $(wildcard \
	/usr/lib/jvm/*/include/jni.h /usr/lib/jvm/*/include/linux/jni_md.h)))
$(BUILD)/tidy/%.bpf.c.ok: TIDY_FLAGS = $(BPF_FLAGS)

$(BUILD)/tidy/%.ok: % $(filter %.h,$(C_FILES)) $(PROTOS:=.h) .clang-tidy
	@mkdir -p $(@D)
	@echo "TIDY $<"
	@clang-tidy --quiet $< -- $(TIDY_FLAGS) $(SHALLOW) 2>$@.log || { cat $@.log; exit 1; }
	@touch $@

-include tests/vm/vm.mk
-include tests/fuzz/fuzz.mk
-include tests/bench/replay.mk
-include tests/runtimes.mk
