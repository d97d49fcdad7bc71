/* A profiled binary, opened with the caller's own rights, and only if it is the one that ran. */
#pragma once

#include <elfutils/libdwfl.h>

#include "demangle/gnat.h"
#include "pmcctl/source/answer.h"

/* Closed when zeroed. Addresses are those that it was linked for. */
struct program {
    Dwfl *session;
    Dwfl_Module *module;
    Elf *elf;
    GElf_Addr bias;
    GElf_Half machine;
    bool is_64_bit;
    int64_t mtime_ns;
    struct gnat_units gnat;
};

#define AUTO_PROGRAM CLEANUP(program_close) struct program

/* That of a row of a Code answer: at `path`, or if that is NULL where it was. */
int program_open(struct program *program, const struct answer *answer, const Pmcd__Row *row,
                 const char *path, struct error *error);
void program_close(struct program *program);

/* 0 if no code is at that file offset. */
uint64_t program_address(const struct program *program, uint64_t offset);
/* The code from an address to the end of its segment, or NULL. */
const uint8_t *program_code(const struct program *program, uint64_t address, size_t *size);
/* These give a new, clean, demangled name, or NULL: of the symbol around an address, */
char *program_symbol(const struct program *program, uint64_t address, uint64_t *start,
                     uint64_t *size);
/* and of the one whose address the loader puts into a GOT slot. */
char *program_import(const struct program *program, uint64_t slot);

enum { PROGRAM_DEEPEST = 64 };

struct program_line {
    const void *function; /* the same for all copies of it in one compilation unit */
    int line;
};

/* Where the last address was, since the next is likely near. Empty when zeroed. */
struct program_finder {
    Dwarf_Die *unit, function;
    uint64_t address;
};

/* An address's line in its function, then in each that is inlined there. Returns how many. */
size_t program_lines(const struct program *program, struct program_finder *finder, uint64_t address,
                     struct program_line lines[PROGRAM_DEEPEST]);
