/* A method as a JVMTI agent writes it: "Ljava/lang/String;indexOf(II)I". */
#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"
#include "demangle/languages.h"

/* These take what they read off `*at`, and return false if it is something else. */

static bool add_class(struct buffer *out, const char **at)
{
    if (**at != 'L')
        return false;
    size_t length = strcspn(++*at, ";() ");
    for (size_t i = 0; i < length; i++)
        buffer_add_value(out, char, (*at)[i] == '/' ? '.' : (*at)[i]);
    *at += length;
    return length && *(*at)++ == ';';
}

static bool add_type(struct buffer *out, const char **at)
{
    static const char letters[] = "BCDFIJSVZ";
    static const char *const words[] = {"byte", "char",  "double", "float",  "int",
                                        "long", "short", "void",   "boolean"};
    size_t dimensions = strspn(*at, "[");
    *at += dimensions;
    const char *letter = **at ? strchr(letters, **at) : NULL;
    if (letter) {
        buffer_add_text(out, words[letter - letters]);
        ++*at;
    } else if (!add_class(out, at)) {
        return false;
    }
    while (dimensions--)
        buffer_add_text(out, "[]");
    return true;
}

char *demangle_jvm(const char *symbol)
{
    AUTO_BUFFER name = {0};
    AUTO_BUFFER result = {0};
    const char *at = symbol;
    if (!add_class(&name, &at))
        return NULL;
    at += text_starts(at, "::") ? strlen("::") : 0; /* as perf-map-agent has it */
    size_t length = strcspn(at, "(;/ ");
    if (!length || at[length] != '(')
        return NULL;
    buffer_printf(&name, ".%.*s(", (int)length, at);
    for (at += length + 1; *at != ')'; buffer_add_text(&name, *at == ')' ? "" : ", "))
        if (!add_type(&name, &at))
            return NULL;
    buffer_add_text(&name, ")");
    at++;
    return add_type(&result, &at) && !*at ? TAKE(name.at) : NULL;
}
