/*
 * GNAT writes Ada's Mill.Grind as mill__grind, which is as good a name in C: libuv has uv__run. So
 * a symbol is decoded only if other symbols of its file show that its unit is written in Ada.
 */
#pragma once

#include "base/intern.h"

/* Empty when zeroed. */
struct gnat_units {
    /* The outermost units' names, by hash: those known to be Ada, and those that look it. */
    struct map certain, likely;
    bool has_runtime;
};

/* To be told of every symbol in the file. `type` is one of ELF's STT_ constants. */
void gnat_note_symbol(struct gnat_units *units, const char *name, int type);
/* A new string, or NULL if it is not Ada's. `units` may be NULL. */
char *gnat_demangle(const struct gnat_units *units, const char *symbol);
void gnat_units_free(struct gnat_units *units);
