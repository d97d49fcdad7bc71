/*
 * libiberty's D demangler has no callback to stop it by, and a back reference can double its work.
 * But it allocates at every step, through functions that a program may supply. Ours end it once it
 * has had its share, by emptying the symbol: it then fails as on any other bad one, and frees all
 * it took.
 */
#include <ctype.h>
#include <libiberty/demangle.h>

#include "base/scope.h"
#include "base/text.h"
#include "demangle/languages.h"

enum {
    /* All that it asks for in one call. It copies each part once for every level around it. */
    MOST_ALLOCATED = 16 * DEMANGLE_MOST_BYTES,
    MOST_STACK = 512 << 10,
};

static struct {
    char *symbol;
    size_t length, allocated;
    uintptr_t stack; /* where it began */
} running;

void *xrealloc(void *old, size_t size)
{
    running.allocated += size;
    size_t stack = running.stack - (uintptr_t)__builtin_frame_address(0);
    if (running.symbol && (running.allocated > MOST_ALLOCATED || stack > MOST_STACK))
        memset(TAKE(running.symbol), 0, running.length);
    size_t capacity = 0;
    return mem_grow(old, &capacity, MAX(size, 1), 1);
}

void *xmalloc(size_t size)
{
    return xrealloc(NULL, size);
}

static char *run(const char *symbol, bool *is_too_long)
{
    AUTO_FREE char *copy = mem_strdup(symbol);
    running.symbol = copy;
    running.length = strlen(copy);
    running.allocated = 0;
    running.stack = (uintptr_t)__builtin_frame_address(0);
    AUTO_FREE char *name = dlang_demangle(copy, DMGL_DLANG);
    *is_too_long = !TAKE(running.symbol);
    return *is_too_long ? NULL : TAKE(name);
}

/* Returns the length of the back reference at `at`, if it leads to a type; else 0. */
static size_t type_reference(const char *symbol, const char *at)
{
    size_t length = 1, distance = 0;
    for (; isupper((unsigned char)at[length]) && distance < DEMANGLE_LONGEST_SYMBOL; length++)
        distance = distance * 26 + (at[length] - 'A');
    if (*at != 'Q' || !islower((unsigned char)at[length]))
        return 0;
    distance = distance * 26 + (at[length] - 'a');
    return distance <= (size_t)(at - symbol) && !isdigit((unsigned char)*(at - distance))
               ? length + 1
               : 0;
}

/* Puts a pointer to void, of the same length, for each reference to a type. */
static void cut_references(const char *symbol, char *copy)
{
    bool is_value = false; /* a number here is no identifier's length */
    for (const char *at = symbol; *at;) {
        size_t length = *at == 'Q' ? type_reference(symbol, at) : 0;
        if (isdigit((unsigned char)*at)) {
            char *end;
            size_t number = strtoul(at, &end, 10);
            at = end + (is_value || text_starts(end, "__T") ? 0 : strnlen(end, number));
            is_value = false;
        } else if (length) {
            memset(copy + (at - symbol), 'P', length - 1);
            at += length;
            copy[at - symbol - 1] = 'v';
            is_value = false;
        } else {
            is_value = strchr("iNG", *at++);
        }
    }
}

/* Those pointers are made up, so nothing within parentheses may be shown. */
static char *without_arguments(const char *name)
{
    struct buffer out = {0};
    for (size_t depth = 0; *name; name++) {
        depth -= *name == ')' && depth;
        if (!depth)
            buffer_add(&out, name, 1);
        if (*name == '(' && !depth++ && name[1] != ')')
            buffer_add_text(&out, "..");
    }
    return out.at;
}

char *demangle_dlang(const char *symbol)
{
    if (!text_starts(symbol, "_D"))
        return NULL;
    bool is_too_long;
    char *name = run(symbol, &is_too_long);
    if (!is_too_long)
        return name;
    AUTO_FREE char *copy = mem_strdup(symbol);
    cut_references(symbol, copy);
    AUTO_FREE char *rough = run(copy, &is_too_long),
                   *bare = rough ? without_arguments(rough) : NULL;
    return demangle_abridge(bare, symbol);
}
