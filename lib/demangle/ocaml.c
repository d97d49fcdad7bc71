/* "caml", a module's name, and a path whose parts are joined by "__", or since OCaml 5.1 by ".". */
#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"
#include "demangle/languages.h"

/* The character that "$3e" or the like stands for, or 0. */
static char escaped(const char *at)
{
    if (at[0] != '$' || !isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
        return 0;
    return (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
}

char *demangle_ocaml(const char *symbol)
{
    if (!text_starts(symbol, "caml"))
        return NULL;
    const char *at = symbol + strlen("caml");
    /* A function is in a module, which a C name such as camlCase is not. */
    if (!isupper((unsigned char)*at) || !(strstr(at, "__") || strpbrk(at, ".$")))
        return NULL;
    struct buffer name = {0};
    while (*at) {
        bool is_dot = text_starts(at, "__");
        buffer_add_value(&name, char, is_dot ? '.' : escaped(at) ?: *at);
        at += is_dot ? strlen("__") : escaped(at) ? strlen("$3e") : 1;
    }
    return name.at;
}
