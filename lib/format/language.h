/* The languages of application frames, by the names that a module's `runtime` has for them. */
#pragma once

#include <stdbool.h>

/* These numbers are never stored or sent. */
enum language {
    LANGUAGE_NONE, /* native code */
    LANGUAGE_PYTHON,
    LANGUAGE_RUBY,
    LANGUAGE_PHP,
    LANGUAGE_JAVA,
    LANGUAGE_JAVASCRIPT,
    LANGUAGE_OTHER, /* one that a later version knows */
    LANGUAGES,
};

/* NULL and "" are LANGUAGE_NONE. */
enum language language_find(const char *name);
/* NULL for LANGUAGE_NONE. */
const char *language_name(enum language language);
/* As people write it, such as "PHP". */
const char *language_title(enum language language);

static inline bool language_is_compiled(enum language language)
{
    return language == LANGUAGE_JAVA || language == LANGUAGE_JAVASCRIPT;
}
