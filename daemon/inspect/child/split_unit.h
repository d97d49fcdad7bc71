/*
 * A unit of split DWARF, from a .dwo file or a .dwp package. libdw would open the first by its
 * path, which the sandbox forbids, and knows the second only from version 0.191. So it is shown an
 * ELF file that has just the unit's part of each section, and the program's addresses.
 */
#pragma once

#include "inspect/child/elf_file.h"

struct split_unit {
    struct elf_file *view; /* NULL until the unit is found */
    Dwarf_Die die;
    struct cursor range_lists;
};

/* Looks for the unit in `file`, which like `addresses` must outlive it. */
bool split_unit_open(struct split_unit *split, struct elf_file *file, uint64_t id,
                     struct cursor addresses);
bool split_unit_is_package(const struct elf_file *file);
void split_unit_free(struct split_unit *split);
