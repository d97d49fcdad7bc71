# make          build the programs into build/
# make demo     install what is missing, build, and profile some real programs
# make test     install what is missing, build, and run the tests
# make bench    measure pmcd beside perf
# make lint     run the formatters and linters in check mode; make format rewrites
# make install  honours PREFIX and DESTDIR
# make deb      build a Debian package into build/
# docs/development.md has the other kinds of test.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
COMPLETIONDIR ?= $(DATADIR)/bash-completion/completions
IS_SYSTEM_PREFIX = $(filter /usr /usr/local,$(PREFIX))
SYSCONFDIR ?= $(if $(IS_SYSTEM_PREFIX),,$(PREFIX))/etc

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

# The kernel's headers that it uses are the same on both architectures, so the host's will do.
CLANG ?= clang
BPF_OBJECTS := $(BUILD)/obj/daemon/bpf
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -ffreestanding -Ilib -Idaemon \
	-DTARGET_$(if $(filter arm64,$(OTHER_ARCH)),X86_64,ARM64) \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu $(BPF_WALKERS)
BPF_WALKERS = $(if $(filter %/capture.bpf.c,$<),$(addprefix -include ,$(wildcard daemon/runtime/*/walk.bpf.h)))

sources = $(filter-out %_$(OTHER_ARCH).c %.bpf.c,$(sort $(shell find $(1) -name '*.c')))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
PROTOS := $(patsubst %.proto,$(BUILD)/%.pb-c,$(wildcard proto/*.proto))
HEAP_SOURCES := $(call sources,lib/heap)
LIB_OBJECTS := $(call objects,$(filter-out $(HEAP_SOURCES),$(call sources,lib))) $(PROTOS:=.o)
DAEMON_OBJECTS := $(call objects,$(filter-out daemon/main.c,$(call sources,daemon)))
PMCCTL_OBJECTS := $(call objects,$(call sources,client/pmcctl))
WEB_OBJECTS := $(call objects,$(call sources,client/web))
BASE_LIBS := -lprotobuf-c -lunistring
WEB_LIBS := $(BASE_LIBS) -levent_extra -levent_openssl -levent_core -lssl -lcrypto -lcap -lsqlite3 \
	-ljson-c -lz -lm
PUSH_OBJECTS := $(call objects,$(call sources,client/push))
PUSH_LIBS := $(BASE_LIBS) -lsqlite3 -lcrypto -ldeflate -lsystemd -lcap -liberty -lz -lm
DAEMON_LIBS := $(BASE_LIBS) -levent_core -ldw -lelf -liberty -lsqlite3 -lseccomp -lcap \
	-lsystemd -linih -lbpf -ljson-c -lm -lz -ldeflate -lzstd -llzma $(if $(filter arm64,$(OTHER_ARCH)),-lZydis)
PMCCTL_LIBS := $(BASE_LIBS) -lsqlite3 -ljson-c -lz -lm -lncursesw -ltinfo -ldw -lelf -liberty
PROGRAMS := $(BUILD)/pmcd $(BUILD)/pmcctl $(BUILD)/pmcd-web $(BUILD)/pmcd-push
VERSION := $(shell sed -n 's/.*PMCD_VERSION "\(.*\)"/\1/p' lib/base/version.h)
SONAME := libpmcd.so.1
LIBRARY := $(BUILD)/$(SONAME) $(BUILD)/libpmcd.so $(BUILD)/pmcd.h $(BUILD)/pmcd.pc
HEAP_LIBRARIES := $(BUILD)/libpmcd-heap.so $(BUILD)/libpmcd-heap-launched.so
write_pc = sed 's|@LIBDIR@|$(1)|; s|@INCLUDEDIR@|$(2)|; s|@VERSION@|$(VERSION)|' lib/pmcd/pmcd.pc.in
MAN_PAGES := $(patsubst docs/man/%.scd,$(BUILD)/man/%,$(wildcard docs/man/*.scd))
UNITS := $(wildcard systemd/*.service systemd/*.socket)
CONFIGS := $(wildcard systemd/*.conf)
COMPLETIONS := $(wildcard client/*/*.bash)

.PHONY: all demo install install-service uninstall deb clean
.DELETE_ON_ERROR:
all: $(PROGRAMS) $(LIBRARY) $(HEAP_LIBRARIES) $(BUILD)/monitor $(MAN_PAGES)

# Each part sees lib/ and itself only, so the daemon and the clients cannot include each other.
$(BUILD)/obj/daemon/%.o: INCLUDES := -Idaemon
$(BUILD)/obj/client/%.o: INCLUDES := -Iclient
$(BUILD)/obj/lib/format/migration.o: $(wildcard lib/format/*.sql)
$(BUILD)/obj/lib/export/svg.o: lib/export/svg.js
$(BUILD)/obj/client/web/assets.o $(BUILD)/obj/client/web/server.o: $(wildcard client/web/page/*)

$(BPF_OBJECTS)/program.o: $(BPF_OBJECTS)/capture.bpf.o
$(BPF_OBJECTS)/kernel_names.o: $(BPF_OBJECTS)/kernel_names.bpf.o
$(BPF_OBJECTS)/%.o: INCLUDES := -Idaemon -DBPF_OBJECTS='"$(BPF_OBJECTS)"'

$(BPF_OBJECTS)/%.bpf.o: daemon/bpf/%.bpf.c Makefile
	@mkdir -p $(@D)
	@echo "BPF $<"
	@$(CLANG) $(BPF_FLAGS) $(WARNINGS) -Wno-missing-prototypes -MMD -MP -O2 -g -fdebug-compilation-dir=. \
		-c -o $@ $<

$(BUILD)/proto/%.pb-c.c $(BUILD)/proto/%.pb-c.h: proto/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=proto --c_out=$(@D) $<

$(BUILD)/proto/%.o: $(BUILD)/proto/%.c
	@$(COMPILE) -c -o $@ $<

$(BUILD)/obj/%.o: %.c $(PROTOS:=.h) Makefile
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

$(BUILD)/pmcd-web: $(WEB_OBJECTS) $(BUILD)/obj/lib.a
	@echo "LINK $@"
	@$(LINK) -pie -o $@ $^ $(WEB_LIBS)

$(BUILD)/pmcd-push: $(PUSH_OBJECTS) $(BUILD)/obj/lib.a
	@echo "LINK $@"
	@$(LINK) -pie -o $@ $^ $(PUSH_LIBS)

$(BUILD)/$(SONAME): $(BUILD)/obj/lib/pmcd/pmcd.o $(BUILD)/obj/lib.a lib/pmcd/pmcd.map
	@echo "LINK $@"
	@$(LINK) -shared -Wl,-soname,$(SONAME),--version-script,$(filter %.map,$^),-z,defs -o $@ \
		$(filter-out %.map,$^) $(BASE_LIBS)

# It goes into other programs, so it needs only the C library, and never has a sanitizer. Its own
# malloc must not be taken for the compiler's. lib/heap/probes.h says why there are two.
$(HEAP_LIBRARIES): $(HEAP_SOURCES) $(wildcard lib/heap/*.h) Makefile
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(CC) $(LANGUAGE) $(WARNINGS) $(filter-out -fsanitize% -fno-%,$(HARDENING)) -fPIC -fvisibility=hidden \
		-fno-builtin -fno-plt $(CPPFLAGS) $(CFLAGS) -O2 -shared -Wl,-z,relro,-z,now,-z,noexecstack,-z,defs \
		$(LDFLAGS) -o $@ $(HEAP_SOURCES)

$(BUILD)/libpmcd.so: $(BUILD)/$(SONAME)
	@ln -sf $(SONAME) $@

$(BUILD)/pmcd.h: lib/pmcd/pmcd.h
	@install -D -m 644 $< $@

# This one describes the build directory; make install writes another.
$(BUILD)/pmcd.pc: lib/pmcd/pmcd.pc.in lib/base/version.h $(BUILD)/pmcd.h
	@$(call write_pc,$${pcfiledir},$${pcfiledir}) >$@

$(BUILD)/monitor: docs/examples/monitor.c $(LIBRARY)
	@$(LINK) $(WARNINGS) $(CPPFLAGS) -I$(BUILD) -o $@ $< -L$(BUILD) -lpmcd -Wl,-rpath,'$$ORIGIN'

$(BUILD)/man/%: docs/man/%.scd
	@mkdir -p $(@D)
	@scdoc <$< >$@

demo:
	@.ci/packages build demo
	@$(MAKE) $(PARALLEL) all
	@tests/bench/demo.sh $(BUILD)

man_place = $(DESTDIR)$(MANDIR)/man$(subst .,,$(suffix $(1)))/$(notdir $(1))
completion_place = $(DESTDIR)$(COMPLETIONDIR)/$(basename $(notdir $(1)))

# The installed docs lie side by side, and links to sources become plain text.
INSTALLED_LINKS := s,\]\(docs/,](,g; s,\[([^][]*)\]\((\.\.|man)/[^)]*\),\1,g

install: all install-service
	install -D -m 755 -t $(DESTDIR)$(BINDIR) $(PROGRAMS)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $(DESTDIR)$(LIBDIR)/libpmcd.so
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/pmcd $(HEAP_LIBRARIES)
	install -D -m 644 -t $(DESTDIR)$(INCLUDEDIR) lib/pmcd/pmcd.h
	$(call write_pc,$(LIBDIR),$(INCLUDEDIR)) | \
		install -D -m 644 /dev/stdin $(DESTDIR)$(LIBDIR)/pkgconfig/pmcd.pc
	install -D -m 644 -t $(DESTDIR)$(DATADIR)/doc/pmcd/examples docs/examples/*
	install -D -m 644 -t $(DESTDIR)$(DATADIR)/pmcd proto/pmcd.proto
	install -D -m 644 -t $(DESTDIR)$(DATADIR)/doc/pmcd README.md docs/*.md docs/*.png
	sed -i -E '$(INSTALLED_LINKS)' $(DESTDIR)$(DATADIR)/doc/pmcd/*.md
	$(foreach page,$(MAN_PAGES),install -D -m 644 $(page) $(call man_place,$(page)) &&) true
	$(foreach file,$(COMPLETIONS),install -D -m 644 $(file) $(call completion_place,$(file)) &&) true
ifeq ($(DESTDIR),)
	$(if $(IS_SYSTEM_PREFIX),-ldconfig)
	$(if $(IS_SYSTEM_PREFIX),-systemd-sysusers $(SYSUSERSDIR)/pmcd.conf)
endif

# By itself, the daemon looks for its settings in /etc alone.
CONFIG_FLAG = $(if $(filter-out /etc,$(SYSCONFDIR)), --config $(SYSCONFDIR)/pmcd/pmcd.conf)

install-service:
	install -D -m 644 -t $(DESTDIR)$(UNITDIR) $(UNITS)
	sed -i -E 's#=/usr/bin/pmcd( |$$)#=/usr/bin/pmcd$(CONFIG_FLAG)\1#; s#=/usr/bin/pmc#=$(BINDIR)/pmc#' \
		$(addprefix $(DESTDIR)$(UNITDIR)/,$(notdir $(UNITS)))
	install -D -m 644 systemd/pmcd.sysusers $(DESTDIR)$(SYSUSERSDIR)/pmcd.conf
	for file in $(notdir $(CONFIGS)); do place=$(DESTDIR)$(SYSCONFDIR)/pmcd/$$file; \
		[ -e $$place ] || [ -L $$place ] || install -D -m 644 systemd/$$file $$place || exit; done

# It leaves the settings, the database and the user.
uninstall:
	rm -f $(addprefix $(DESTDIR)$(LIBDIR)/,$(SONAME) libpmcd.so pkgconfig/pmcd.pc) \
		$(DESTDIR)$(INCLUDEDIR)/pmcd.h
	rm -f $(addprefix $(DESTDIR)$(BINDIR)/,$(notdir $(PROGRAMS)))
	rm -f $(addprefix $(DESTDIR)$(UNITDIR)/,$(notdir $(UNITS))) $(DESTDIR)$(SYSUSERSDIR)/pmcd.conf
	rm -f $(foreach page,$(MAN_PAGES),$(call man_place,$(page))) \
		$(foreach file,$(COMPLETIONS),$(call completion_place,$(file)))
	rm -rf $(DESTDIR)$(PREFIX)/lib/pmcd $(DESTDIR)$(DATADIR)/pmcd $(DESTDIR)$(DATADIR)/doc/pmcd

# From a copy, since dpkg writes into the tree and beside it. The objects have Debian's flags, so
# they are kept apart from the others; the copy keeps its times, so they serve the next package too.
deb:
	@.ci/packages build deb
	@rm -rf build/deb/source build/deb/pmcd* build/pmcd*.deb
	@mkdir -p build/deb/source
	@cp -a Makefile README.md .ci client daemon debian docs lib proto systemd tests build/deb/source
	@cd build/deb/source && env -u MAKEFLAGS -u MAKELEVEL -u SANITIZE BUILD=../objects \
		dpkg-buildpackage --build=binary --no-sign --no-pre-clean >../log 2>&1 || { cat ../log; exit 1; }
	@mv build/deb/*.deb build
	@ls build/pmcd_*.deb

clean:
	rm -rf build

include tests/tests.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
