/* Keeps one copy of each distinct byte string, numbered from 1. Empty when zeroed. */
#pragma once

#include "base/map.h"
#include "base/mem.h"

struct interned {
    char *bytes; /* NUL-terminated, aligned as by malloc; stays where it is */
    size_t size;
};

struct intern {
    struct map numbers; /* (hash, attempt) -> number */
    VEC(struct interned) items;
    size_t bytes;
};

uint32_t intern_bytes(struct intern *intern, const void *bytes, size_t size);
/* Interns the text as text_clean would make it. */
uint32_t intern_clean(struct intern *intern, const char *text);
void intern_free(struct intern *intern);
uint64_t intern_hash(const char *bytes, size_t size);

static inline uint32_t intern_text(struct intern *intern, const char *text)
{
    return intern_bytes(intern, text, strlen(text));
}

/* Number 0 stands for "". */
static inline const char *intern_get(const struct intern *intern, uint32_t number)
{
    return number ? intern->items.at[number - 1].bytes : "";
}

/* The one copy of the text. */
static inline const char *intern_keep(struct intern *intern, const char *text)
{
    return intern_get(intern, intern_text(intern, text));
}

#define AUTO_INTERN __attribute__((cleanup(intern_free))) struct intern
