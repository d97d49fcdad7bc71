/* The file that has a module's names: its own, a perf map, or the kernel's list of symbols. */
#pragma once

#include "model/module.h"

/* Opens it for an inspector. It may wait for a disk. */
int module_file_open(struct module *module);
/* Whether the module's own file, if it has one, is still what was mapped. */
bool module_file_is_unchanged(const struct module *module);
/* For MODULE_GENERATED: an O_PATH descriptor of its perf map if one can be trusted, or else -1. */
int module_file_find_perf_map(const struct module *module, unsigned safe_open_flags, int64_t *size,
                              int64_t *mtime_ns);
/* By its first bytes. Its filesystem must be one that answers. */
bool module_file_is_elf(const struct module *module);
