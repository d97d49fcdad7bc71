# The arm64 guest: a cross build, a root with systemd, and Debian's own kernel.

VM := build/vm
VM_CC := aarch64-linux-gnu-gcc
VM_ROOT := $(abspath $(VM)/root)
VM_LIBRARIES = $(shell sed -n '/\[build\]=/,/"$$/p' .ci/packages | grep -oE '[a-z0-9.+-]+-dev\b')
VM_PACKAGES = $(sort $(VM_LIBRARIES) libgcc-12-dev systemd base-files bash dash coreutils grep \
	util-linux mount kmod python3 ruby php-cli)
VM_WORKLOADS := $(addprefix $(VM)/workloads/,ratio recursion deep threads bpf_filter starts incidents \
	$(basename $(notdir $(wildcard tests/vm/*.c))))
# The cross compiler would look among its own libraries before the sysroot's.
VM_CPPFLAGS := --sysroot=$(VM_ROOT) -isystem $(VM_ROOT)/usr/include/aarch64-linux-gnu \
	-isystem $(VM_ROOT)/usr/include
VM_LDFLAGS := --sysroot=$(VM_ROOT) -L$(VM_ROOT)/usr/lib/aarch64-linux-gnu

.PHONY: test-vm vm-image vm-always

# ONLY='hotplug or module' picks tests by name.
test-vm:
	@.ci/packages build vm
	@$(MAKE) $(PARALLEL) vm-image
	PMCD_VM=$(abspath $(VM)) $(PYTEST) tests/vm --ignore tests/vm/package $(if $(ONLY),-k '$(ONLY)')

# Rewritten only when the list changes, so that its time says when to fetch again.
$(VM)/packages: vm-always
	@mkdir -p $(@D)
	@echo $(VM_PACKAGES) | cmp -s - $@ || echo $(VM_PACKAGES) >$@

$(VM)/fetched: $(VM)/packages tests/vm/fetch.sh
	@echo "FETCH arm64 packages"
	@rm -rf $@ $(VM)/arm64
	@tests/vm/fetch.sh $(VM) $(VM_PACKAGES)
	@touch $@

VM_COMPILE_WORKLOAD = mkdir -p $(@D) && $(VM_CC) $(VM_CPPFLAGS) $(VM_LDFLAGS) -O2 \
	-fomit-frame-pointer -fno-optimize-sibling-calls -D_GNU_SOURCE -Itests -pthread -o $@ $<

$(VM)/workloads/%: tests/workloads/%.c tests/workloads/spin.h $(VM)/fetched
	@$(VM_COMPILE_WORKLOAD)

$(VM)/workloads/%: tests/workloads/assembly/%.c tests/workloads/spin.h $(VM)/fetched
	@$(VM_COMPILE_WORKLOAD)

$(VM)/workloads/%: tests/vm/%.c tests/workloads/spin.h $(VM)/fetched
	@$(VM_COMPILE_WORKLOAD)

vm-image: $(VM)/fetched $(VM_WORKLOADS)
	@rm -rf $(VM)/stage
	@$(MAKE) -s install CC=$(VM_CC) AR=aarch64-linux-gnu-ar BUILD=$(VM)/arm64 SANITIZE= \
		CPPFLAGS='$(VM_CPPFLAGS)' LDFLAGS='$(VM_LDFLAGS)' PREFIX=/usr/local DESTDIR=$(VM)/stage
	@tests/vm/image.sh $(VM) $(VM_WORKLOADS)

# The x86-64 guest: an installed Debian, into which the tests install the package.

PACKAGE_VM := build/package
PACKAGE_WORKLOADS := $(addprefix $(PACKAGE_VM)/workloads/,ratio deep jit inlined incidents visit libvisited.so)
PACKAGE_COMPILE = mkdir -p $(@D) && $(CC) -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls \
	-D_GNU_SOURCE -Itests -o $@ $<

.PHONY: test-package package-image

test-package:
	@.ci/packages build deb package
	@$(MAKE) $(PARALLEL) package-image
	PMCD_VM=$(abspath $(PACKAGE_VM)) $(PYTEST) tests/vm/package $(if $(ONLY),-k '$(ONLY)')

$(PACKAGE_VM)/packages: vm-always
	@mkdir -p $(@D)
	@echo $(VM_LIBRARIES) | cmp -s - $@ || echo $(VM_LIBRARIES) >$@

$(PACKAGE_VM)/fetched: $(PACKAGE_VM)/packages tests/vm/package/bootstrap.sh
	@echo "FETCH x86-64 packages"
	@rm -f $@
	@tests/vm/package/bootstrap.sh $(PACKAGE_VM) $(VM_LIBRARIES)
	@touch $@

$(PACKAGE_VM)/workloads/%: tests/workloads/%.c tests/workloads/spin.h
	@$(PACKAGE_COMPILE)

$(PACKAGE_VM)/workloads/%: tests/vm/package/%.c
	@$(PACKAGE_COMPILE)

$(PACKAGE_VM)/workloads/lib%.so: tests/vm/package/%.c tests/workloads/spin.h
	@$(PACKAGE_COMPILE) -shared -fPIC

package-image: $(PACKAGE_VM)/fetched deb $(PACKAGE_WORKLOADS)
	@tests/vm/package/image.sh $(PACKAGE_VM) build/pmcd_*.deb $(PACKAGE_WORKLOADS)
