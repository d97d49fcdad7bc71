/* Function names, which in C++ and Rust can be longer than a screen. All take clean text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A new string of at most `width` characters: parameters go first, then template arguments, then
 * namespaces, then the middle. */
char *name_shorten(const char *name, size_t width);
/* A new string without what a compiler adds to one build's copy, such as ".constprop.0". */
char *name_without_clone(const char *name);

/* How well what a person typed fits a name. */
enum name_fit { FIT_NONE, FIT_LAST_PART, FIT_GLOB, FIT_BARE, FIT_EXACT };
enum name_fit name_fit(const char *typed, const char *name);
