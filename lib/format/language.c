#include "format/language.h"

#include <string.h>

static const struct {
    const char *name, *title;
} languages[LANGUAGES] = {
    [LANGUAGE_NONE] = {NULL, "native code"},
    [LANGUAGE_PYTHON] = {"python", "Python"},
    [LANGUAGE_RUBY] = {"ruby", "Ruby"},
    [LANGUAGE_PHP] = {"php", "PHP"},
    [LANGUAGE_JAVA] = {"java", "Java"},
    [LANGUAGE_JAVASCRIPT] = {"javascript", "JavaScript"},
    [LANGUAGE_OTHER] = {"other", "another language"},
};

enum language language_find(const char *name)
{
    if (!name || !*name)
        return LANGUAGE_NONE;
    enum language language = LANGUAGE_NONE + 1;
    while (language < LANGUAGE_OTHER && strcmp(languages[language].name, name) != 0)
        language++;
    return language;
}

const char *language_name(enum language language)
{
    return languages[language].name;
}

const char *language_title(enum language language)
{
    return languages[language].title;
}
