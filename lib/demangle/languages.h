/*
 * Each function takes any name, and returns a new string if that is a symbol of its language, else
 * NULL. Where a name would pass DEMANGLE_MOST_BYTES, it is abridged without being spelled out.
 */
#pragma once

#include "base/mem.h"

enum {
    DEMANGLE_MOST_BYTES = 256 << 10,
    /* libiberty's parsers recurse for each byte at worst, and this many fit the usual stack. */
    DEMANGLE_LONGEST_SYMBOL = 48 << 10,
};

char *demangle_cxx(const char *symbol); /* and gcj's Java, which is mangled alike */
char *demangle_rust(const char *symbol);
char *demangle_dlang(const char *symbol);
char *demangle_ocaml(const char *symbol);
char *demangle_jvm(const char *symbol);

/* One of libiberty's printers, which hands its text to `add` in pieces. Returns 0 if it fails. */
typedef int demangle_printer(const void *input, int options,
                             void (*add)(const char *, size_t, void *), void *context);

/* Returns a new string or NULL. It stops the printer at DEMANGLE_MOST_BYTES, and says so. */
char *demangle_print(demangle_printer *print, const void *input, int options, bool *is_too_long);
/* name_abridge, with the tag made of the symbol, since the whole name cannot be had. */
char *demangle_abridge(const char *name, const char *symbol);
