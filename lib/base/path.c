#include "base/path.h"

#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"

static const char escaped_backslash[] = "\\x5c";

/* The byte that an escape at `at` stands for, or 0. No other printable ASCII is ever escaped. */
static int escaped_byte(const char *at)
{
    if (!text_starts(at, "\\x") || !at[2])
        return 0;
    const char digits[] = {at[2], at[3], '\0'};
    int byte = strspn(digits, "0123456789abcdef") == 2 ? (int)strtol(digits, NULL, 16) : 0;
    return byte < ' ' || byte > '~' || byte == '\\' ? byte : 0;
}

char *path_restore(const char *text)
{
    AUTO_FREE char *path = mem_strdup(text);
    char *to = path;
    for (const char *at = text; *at;) {
        int byte = escaped_byte(at);
        *to++ = (char)(byte ?: *at);
        at += byte ? strlen(escaped_backslash) : 1;
    }
    *to = '\0';
    /* Cleaning leaves "é" alone, so it did not make "\xc3\xa9". */
    AUTO_FREE char *again = text_clean(path);
    return strstr(text, escaped_backslash) || strcmp(again, text) == 0 ? TAKE(path)
                                                                       : mem_strdup(text);
}

char *path_escape(const char *path)
{
    AUTO_FREE char *clean = text_clean(path);
    AUTO_FREE char *restored = path && strchr(path, '\\') ? path_restore(clean) : NULL;
    if (!restored || strcmp(restored, path) == 0)
        return TAKE(clean);
    AUTO_BUFFER marked = {0};
    for (const char *at = path; *at; at++) {
        if (escaped_byte(at))
            buffer_add_text(&marked, escaped_backslash);
        else
            buffer_add(&marked, at, 1);
    }
    return text_clean(marked.at);
}

char *path_find(const char *text)
{
    AUTO_FREE char *path = path_restore(text);
    return access(path, F_OK) < 0 && access(text, F_OK) == 0 ? mem_strdup(text) : TAKE(path);
}
