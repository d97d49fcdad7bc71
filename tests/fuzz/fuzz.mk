# make fuzz runs each libFuzzer target for FUZZ_SECONDS; ONLY='ring unwind' picks some. A finding is
# kept in build/fuzz/findings/, and build/fuzz/fuzz_NAME FILE replays it.

FUZZ_SECONDS ?= 5
FUZZ_SEED ?= 1
FUZZERS := $(or $(ONLY),$(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c)))

FUZZ_MAKE = $(MAKE) $(PARALLEL) CC=clang BUILD=build/fuzz SANITIZE=address,undefined \
	CFLAGS='-O1 -g -fsanitize=fuzzer-no-link'

.PHONY: fuzz fuzz-programs

fuzz-programs:
	@.ci/packages build fuzz
	+@$(FUZZ_MAKE) $(FUZZERS:%=build/fuzz/fuzz_%)

fuzz: fuzz-programs
	+@$(FUZZ_MAKE) $(FUZZERS:%=fuzz-run-%)

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/obj/tests/fuzz/support.o \
		$(BUILD)/obj/daemon.a $(BUILD)/obj/lib.a
	@echo "LINK $@"
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/fuzz_config: private LDFLAGS += -Wl,--wrap=getgrnam_r
$(BUILD)/fuzz_request: private LDFLAGS += -Wl,--wrap=perf_open
# Older clangs do not say so themselves, and an inspector must leave room for the shadow memory.
build/fuzz/obj/daemon/inspect/child/sandbox.o: CPPFLAGS += -D__SANITIZE_ADDRESS__
# The daemon's threads hold memory between inputs, so its leaks are looked for only at the end.
fuzz-run-request: FUZZ_FLAGS := -detect_leaks=0

fuzz-run-%: $(BUILD)/fuzz_%
	@mkdir -p $(BUILD)/findings
	@$< -seed=$(FUZZ_SEED) -max_total_time=$(FUZZ_SECONDS) -timeout=10 -max_len=2048 -len_control=0 \
		$(FUZZ_FLAGS) -artifact_prefix=$(BUILD)/findings/$*- $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		>$<.log 2>&1 || { grep -v '^#[0-9]' $<.log; exit 1; }
	@echo "FUZZ $*: $$(tail -n 1 $<.log)"
