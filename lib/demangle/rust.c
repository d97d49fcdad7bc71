#include <libiberty/demangle.h>

#include "base/scope.h"
#include "base/text.h"
#include "demangle/languages.h"

#define BASE_62 "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { LONGEST_OFFSET = 3 }; /* digits, for DEMANGLE_LONGEST_SYMBOL */

/* By the digits of the reference that they replace: crates whose names look like Rust's `_`. */
static const char *const placeholders[LONGEST_OFFSET + 1] = {[2] = "C1__", [3] = "C2___"};

static int print_symbol(const void *symbol, int options, demangle_callbackref add, void *context)
{
    return rust_demangle_callback(symbol, options, add, context);
}

/*
 * libiberty counts through the lifetimes of a binder ("FG" or "DG", a number, "_") even where it
 * prints nothing, so a large number would hang it. Such text is fine within an identifier, and it
 * is within one if the symbol still reads after the "G" is spoilt.
 */
static char *print(const char *symbol, bool *is_too_long)
{
    AUTO_FREE char *spoilt = mem_strdup(symbol);
    for (char *at = spoilt; (at = strchr(at + 1, 'G'));)
        if ((at[-1] == 'F' || at[-1] == 'D') && strnlen(at, 4) == 4 && !memchr(at, '_', 4))
            *at = 'g';
    AUTO_FREE char *trial = demangle_print(print_symbol, spoilt, 0, is_too_long);
    return trial && strcmp(spoilt, symbol) != 0
               ? demangle_print(print_symbol, symbol, 0, is_too_long)
               : TAKE(trial);
}

/* Whether what starts here can hold further references. A crate's plain path cannot. */
static bool is_compound(const char *at)
{
    while (at[0] == 'N' && at[1])
        at += 2;
    return *at && strchr("ABDFIMOPQRSTXY", *at);
}

/*
 * A v0 symbol refers back to its earlier parts as "B", an offset, and "_". This puts a placeholder
 * of the same length for each that leads to a compound type. Offsets of one digit lead to little.
 */
static void cut_references(const char *symbol, char *copy)
{
    const char *start = symbol + strlen("_R");
    for (const char *at = start; (at = strchr(at, 'B')); at++) {
        size_t digits = strspn(at + 1, BASE_62), offset = 0;
        const char *placeholder = digits <= LONGEST_OFFSET ? placeholders[digits] : NULL;
        if (!placeholder || at[1 + digits] != '_')
            continue;
        for (size_t i = 1; i <= digits; i++)
            offset = offset * 62 + (strchr(BASE_62, at[i]) - &BASE_62[0]);
        if (offset + 1 < (size_t)(at - start) && is_compound(start + offset + 1)) {
            memcpy(copy + (at - symbol), placeholder, digits + 2);
            at += digits + 1;
        }
    }
}

static char *abridge(const char *symbol)
{
    AUTO_FREE char *copy = mem_strdup(symbol);
    cut_references(symbol, copy);
    bool is_too_long;
    AUTO_FREE char *name = print(copy, &is_too_long);
    /* Then a part of an identifier was taken for a reference. */
    if (!name || strstr(name, placeholders[2]) || strstr(name, placeholders[3]))
        return NULL;
    return demangle_abridge(name, symbol);
}

char *demangle_rust(const char *symbol)
{
    /* A function's path is nested or generic. Other paths would take in C's "_RC4_init". */
    bool is_v0 = text_starts(symbol, "_RN") || text_starts(symbol, "_RI"), is_too_long;
    if (!is_v0 && !text_starts(symbol, "_ZN"))
        return NULL;
    char *name = print(symbol, &is_too_long);
    return is_v0 && is_too_long ? abridge(symbol) : name;
}
