/*
 * What a runtime may ask about a program or library. Addresses are those that its symbols use. The
 * inspector implements it, in inspect/child/runtime_file.c.
 */
#pragma once

#include "base/cursor.h"
#include "model/interpreter.h"

struct runtime_file;

struct runtime_symbol {
    uint64_t address, size; /* both 0 if the file defines no such symbol */
};
/* A name that ends in * gives one that begins so. */
struct runtime_symbol runtime_file_symbol(struct runtime_file *file, const char *name);

/* The file's bytes from an address to the end of its segment, before any relocation. */
struct cursor runtime_file_bytes(struct runtime_file *file, uint64_t address);
/* The whole of a section, and where it is loaded. Empty if it has none with content. */
struct cursor runtime_file_section(struct runtime_file *file, const char *name, uint64_t *address);
/* False outside the code. */
bool runtime_file_offset(struct runtime_file *file, uint64_t address, uint64_t *offset);
/*
 * The function that starts at the address, with the parts of it that the compiler has moved away as
 * rarely used. It needs no symbols. False if there is none.
 */
bool runtime_file_function(struct runtime_file *file, uint64_t address,
                           struct offset_range ranges[RUNTIME_RANGES]);
/* Finds the largest stretch of code between functions that have CFI. */
void runtime_file_largest_gap(struct runtime_file *file, struct offset_range *gap);
/* The function that the one at the address ends by jumping to, or 0. */
uint64_t runtime_file_tail_call(struct runtime_file *file, uint64_t address);

enum access_kind {
    ACCESS_VARIABLE, /* by its address */
    ACCESS_WORD,     /* a field of 64 bits, by its offset */
    ACCESS_BYTE,     /* likewise */
    ACCESS_BIT,      /* by its number, in what has been loaded */
};

struct runtime_access {
    enum access_kind kind;
    uint64_t value;
};

/*
 * A small exported function shows where things are in this very build. This gives the first value
 * from `least` to `most` with which it makes such an access, or 0.
 */
uint64_t runtime_file_access(struct runtime_file *file, const char *function, enum access_kind kind,
                             uint64_t least, uint64_t most);
