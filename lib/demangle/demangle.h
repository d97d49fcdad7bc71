/*
 * Symbols as people know them: those of C++, Rust, D, OCaml, Java and Ada are decoded, and all
 * others stay as they are. Symbols are untrusted, and a short one can stand for gigabytes, so time
 * and memory are bounded. For one thread only, and never in the daemon itself.
 */
#pragma once

#include <stdbool.h>

#include "demangle/gnat.h"

/* A new string, bounded as by name_bound. `units` are those of its file, or NULL. */
char *demangle_name(const char *name, const struct gnat_units *units);
/* The same for an ELF symbol, which also loses its version. */
char *demangle_symbol(const char *symbol, const struct gnat_units *units);
/* Whether a linkage name says more than the name in the source does. */
bool demangle_is_mangled(const char *symbol);
