# make          build the programs into build/
# make demo     install what is missing, build, and profile some real programs
# make test     install what is missing, build, and run the tests
# make test-vm  cross-build for arm64, and test in a guest that has a PMU
# make fuzz     run the fuzz targets briefly
# make bench    measure pmcd beside perf
# make lint     run the formatters and linters in check mode; make format rewrites
# make install  honours PREFIX and DESTDIR

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
UNITDIR ?= $(PREFIX)/lib/systemd/system
DATADIR ?= $(PREFIX)/share

# SANITIZE=address,undefined builds apart from the ordinary programs.
comma := ,
BUILD ?= build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
PYTHON ?= /usr/bin/python3
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc)) --no-print-directory

MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null)
OTHER_ARCH := $(if $(filter aarch64%,$(MACHINE)),x86_64,arm64)

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla -Wno-missing-field-initializers $(if $(WERROR),-Werror)
HARDENING := -fstack-protector-strong -fstack-clash-protection \
	$(if $(filter arm64,$(OTHER_ARCH)),-fcf-protection,-mbranch-protection=standard)
ifdef SANITIZE
HARDENING += -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
else
HARDENING += -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
endif
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -Ilib -isystem $(BUILD)/proto
COMPILE = $(CC) $(LANGUAGE) $(INCLUDES) $(WARNINGS) $(HARDENING) -fPIC -fvisibility=hidden \
	-pthread -MMD -MP $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(HARDENING) -pthread -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(CFLAGS) $(LDFLAGS)

sources = $(filter-out %_$(OTHER_ARCH).c,$(sort $(shell find $(1) -name '*.c')))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
PROTO := $(BUILD)/proto/pmcd.pb-c
LIB_OBJECTS := $(call objects,$(call sources,lib)) $(PROTO).o
DAEMON_OBJECTS := $(call objects,$(filter-out daemon/main.c,$(call sources,daemon)))
PMCCTL_OBJECTS := $(call objects,$(call sources,client/pmcctl))
DAEMON_LIBS := -levent_core -lpfm -ldw -lelf -liberty -lsqlite3 -lprotobuf-c -lseccomp -lcap \
	-lsystemd -linih -ldeflate -lzstd -llzma
PMCCTL_LIBS := -lsqlite3 -lprotobuf-c -ljson-c
PROGRAMS := $(BUILD)/pmcd $(BUILD)/pmcctl
VERSION := $(shell sed -n 's/.*PMCD_VERSION "\(.*\)"/\1/p' lib/base/version.h)
SONAME := libpmcd.so.1
LIBRARY := $(BUILD)/$(SONAME) $(BUILD)/libpmcd.so $(BUILD)/pmcd.h $(BUILD)/pmcd.pc
write_pc = sed 's|@LIBDIR@|$(1)|; s|@INCLUDEDIR@|$(2)|; s|@VERSION@|$(VERSION)|' lib/pmcd/pmcd.pc.in

.PHONY: all demo install uninstall clean
.DELETE_ON_ERROR:
all: $(PROGRAMS) $(LIBRARY) $(BUILD)/monitor

# Each part sees lib/ and itself only, so the daemon and the clients cannot include each other.
$(BUILD)/obj/daemon/%.o: INCLUDES := -Idaemon
$(BUILD)/obj/client/%.o: INCLUDES := -Iclient
$(BUILD)/obj/lib/db/schema.o: lib/db/schema.sql

$(PROTO).c $(PROTO).h &: proto/pmcd.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=proto --c_out=$(@D) $<

$(PROTO).o: $(PROTO).c
	@$(COMPILE) -c -o $@ $<

$(BUILD)/obj/%.o: %.c $(PROTO).h Makefile
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(COMPILE) -c -o $@ $<

$(BUILD)/obj/lib.a: $(LIB_OBJECTS)
$(BUILD)/obj/daemon.a: $(DAEMON_OBJECTS)
$(BUILD)/obj/%.a:
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/pmcd: $(BUILD)/obj/daemon/main.o $(BUILD)/obj/daemon.a $(BUILD)/obj/lib.a
	@echo "LINK $@"
	@$(LINK) -pie -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/pmcctl: $(PMCCTL_OBJECTS) $(BUILD)/obj/lib.a
	@echo "LINK $@"
	@$(LINK) -pie -o $@ $^ $(PMCCTL_LIBS)

$(BUILD)/$(SONAME): $(BUILD)/obj/lib/pmcd/pmcd.o $(BUILD)/obj/lib.a lib/pmcd/pmcd.map
	@echo "LINK $@"
	@$(LINK) -shared -Wl,-soname,$(SONAME),--version-script,$(filter %.map,$^),-z,defs -o $@ \
		$(filter-out %.map,$^) -lprotobuf-c

$(BUILD)/libpmcd.so: $(BUILD)/$(SONAME)
	@ln -sf $(SONAME) $@

$(BUILD)/pmcd.h: lib/pmcd/pmcd.h
	@install -D -m 644 $< $@

# This one describes the build directory; make install writes another.
$(BUILD)/pmcd.pc: lib/pmcd/pmcd.pc.in lib/base/version.h $(BUILD)/pmcd.h
	@$(call write_pc,$${pcfiledir},$${pcfiledir}) >$@

$(BUILD)/monitor: docs/examples/monitor.c $(LIBRARY)
	@$(LINK) $(WARNINGS) $(CPPFLAGS) -I$(BUILD) -o $@ $< -L$(BUILD) -lpmcd -Wl,-rpath,'$$ORIGIN'

demo:
	@.ci/packages build demo
	@$(MAKE) $(PARALLEL) all
	@tests/bench/demo.sh $(BUILD)

install: all
	install -D -m 755 -t $(DESTDIR)$(BINDIR) $(PROGRAMS)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $(DESTDIR)$(LIBDIR)/libpmcd.so
	install -D -m 644 -t $(DESTDIR)$(INCLUDEDIR) lib/pmcd/pmcd.h
	$(call write_pc,$(LIBDIR),$(INCLUDEDIR)) | \
		install -D -m 644 /dev/stdin $(DESTDIR)$(LIBDIR)/pkgconfig/pmcd.pc
	install -D -m 644 -t $(DESTDIR)$(DATADIR)/doc/pmcd/examples docs/examples/*.c
	install -D -m 644 -t $(DESTDIR)$(DATADIR)/pmcd proto/pmcd.proto
	install -D -m 644 -t $(DESTDIR)$(DATADIR)/doc/pmcd README.md docs/*.md
	install -D -m 644 -t $(DESTDIR)$(UNITDIR) systemd/pmcd.service
	sed -i 's|/usr/bin/pmcd|$(BINDIR)/pmcd|' $(DESTDIR)$(UNITDIR)/pmcd.service
	$(if $(DESTDIR)$(filter-out /usr /usr/local,$(PREFIX)),,-ldconfig)

uninstall:
	rm -f $(addprefix $(DESTDIR)$(LIBDIR)/,$(SONAME) libpmcd.so pkgconfig/pmcd.pc) \
		$(DESTDIR)$(INCLUDEDIR)/pmcd.h
	rm -f $(addprefix $(DESTDIR)$(BINDIR)/,$(notdir $(PROGRAMS))) $(DESTDIR)$(UNITDIR)/pmcd.service
	rm -rf $(DESTDIR)$(DATADIR)/pmcd $(DESTDIR)$(DATADIR)/doc/pmcd

clean:
	rm -rf build

include tests/tests.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
