/*
 * Function names, which in C++ and Rust can be longer than a screen, or than memory. Where two
 * might be shortened to the same text, each gets a tag such as " [#5f0c19e2ab37]": a hash of the
 * whole name, the same in every build and for every clone.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { NAME_LONGEST = 4096 }; /* bytes of a name that is kept whole */

/* A new string of at most NAME_LONGEST bytes: the name, or else as name_abridge makes it. */
char *name_bound(const char *name);
/*
 * A new string of a few hundred bytes, which keeps the function's own name and has a tag. `whole`
 * is what to make the tag of if `name` already lacks parts; else NULL.
 */
char *name_abridge(const char *name, const char *whole);

/*
 * A new string of at most `width` columns, from clean text: parameters go first, then template
 * arguments, then namespaces, then the middle. A tag stays if there is room.
 */
char *name_shorten(const char *name, size_t width);
/* The same, but any name that loses a part gets a tag, if there is room. */
char *name_shorten_distinct(const char *name, size_t width);
/*
 * For a script that shortens it to a width that we do not know. A new string of lines: its tag, the
 * name from which the middle goes as a last resort, and then what name_shorten makes of it before
 * that, from the longest. NULL if it has no part that could go.
 */
char *name_forms(const char *name);
/* A new string without what a compiler adds to one build's copy, such as ".constprop.0". */
char *name_without_clone(const char *name);

/*
 * A new string for a name that is shown without its module: "Cart.price (/srv/cart.py)", with the
 * file in at most `file_width` columns. It is the name alone for native code, whose `language` is
 * NULL or "", and for a function that has no file, whose module is such as "[ruby]".
 */
char *name_with_file(const char *name, const char *module, const char *language, size_t file_width);
/* A new string of at most `width` columns: as many of the path's last parts as fit, after "..". */
char *name_shorten_path(const char *path, size_t width);

/* How well what a person typed fits a name. */
enum name_fit { FIT_NONE, FIT_LAST_PART, FIT_GLOB, FIT_BARE, FIT_EXACT };
enum name_fit name_fit(const char *typed, const char *name);
/* The same for an application function, which may be typed with its path's last parts too. */
enum name_fit name_fit_with_file(const char *typed, const char *name, const char *path);
