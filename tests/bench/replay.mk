# The programs of `make bench ONLY=replay`, which builds them itself.

replay_objects = $(call objects,$(1:%=tests/bench/replay/%.c)) $(BUILD)/obj/daemon.a $(BUILD)/obj/lib.a
REPLAY_SEAMS := perf_cpus perf_open perf_read mmap ioctl epoll_ctl close \
	capture_program_set_ring capture_program_cpu

$(BUILD)/replay-pmcd: private LDFLAGS += $(REPLAY_SEAMS:%=-Wl,--wrap=%)
$(BUILD)/replay-pmcd: $(BUILD)/obj/daemon/main.o $(call replay_objects,stand_in board)
$(BUILD)/replay-feeder: $(call replay_objects,feeder capture outlet board)
$(BUILD)/replay-pmcd $(BUILD)/replay-feeder:
	@echo "LINK $@"
	@$(LINK) -pie -o $@ $^ $(DAEMON_LIBS)
