#include "base/name.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"

static const char ellipsis[] = "..";

/* The length of "operator<<" or the like at `at`, whose signs are no brackets; else 0. */
static size_t operator_length(const char *name, const char *at)
{
    static const char word[] = "operator", anonymous[] = "(anonymous namespace)";
    if (text_starts(at, anonymous))
        return strlen(anonymous);
    if (!text_starts(at, word) || (at > name && (isalnum((unsigned char)at[-1]) || at[-1] == '_')))
        return text_starts(at, "->") ? 2 : 0;
    return strlen(word) +
           (text_starts(at + strlen(word), "()") ? 2 : MIN(strspn(at + strlen(word), "<>=-"), 3));
}

/* Puts `filler` for what is in each outermost pair of `open` and `close`; with NULL the pair goes
 * too. */
static char *fold(const char *name, char open, char close, const char *filler)
{
    struct buffer out = {0};
    buffer_extend(&out, 0);
    size_t depth = 0;
    for (const char *at = name, *opened = NULL; *at;) {
        size_t length = operator_length(name, at);
        /* Rust's "<T as Trait>::f" starts with one, and is nothing without it. */
        bool opens = !length && *at == open && at > name, closes = !length && *at == close && depth;
        if (opens && !depth++)
            opened = at;
        if (!depth)
            buffer_add(&out, at, length ?: 1);
        if (closes && !--depth && filler)
            buffer_printf(&out, "%c%s%c", open, at - opened > 1 ? filler : "", close);
        at += length ?: 1;
        if (!*at && depth) /* it was no bracket */
            buffer_add_text(&out, opened);
    }
    return out.at;
}

static const char *skip_characters(const char *text, size_t count)
{
    for (; *text && (count || (*text & 0xc0) == 0x80); text++)
        count -= (*text & 0xc0) != 0x80;
    return text;
}

char *name_shorten(const char *name, size_t width)
{
    if (text_width(name) <= width)
        return mem_strdup(name);
    AUTO_FREE char *shorter = fold(name, '(', ')', ellipsis);
    if (text_width(shorter) <= width)
        return TAKE(shorter);
    AUTO_FREE char *shortest = fold(shorter, '<', '>', ellipsis);
    size_t length = text_width(shortest);
    if (length <= width)
        return TAKE(shortest);
    /* The end says more than the namespaces and the return type do. */
    size_t room = width - MIN(width, strlen(ellipsis)), head = room / 4;
    return mem_printf("%.*s%.*s%s", (int)(skip_characters(shortest, head) - shortest), shortest,
                      (int)(width - room), ellipsis,
                      skip_characters(shortest, length - (room - head)));
}

char *name_without_clone(const char *name)
{
    static const char *const marks[] = {" [clone ", ".constprop.", ".isra.", ".part.",
                                        ".cold.",   ".lto_priv.",  ".llvm.", ".__uniq."};
    size_t length = strlen(name) - (text_ends(name, ".cold") ? strlen(".cold") : 0);
    for (size_t i = 0; i < LENGTH(marks); i++) {
        const char *mark = strstr(name, marks[i]);
        if (mark && mark > name && (i == 0 || isdigit((unsigned char)mark[strlen(marks[i])])))
            length = MIN(length, (size_t)(mark - name));
    }
    return mem_strndup(name, length);
}

enum name_fit name_fit(const char *typed, const char *name)
{
    if (strcmp(typed, name) == 0)
        return FIT_EXACT;
    AUTO_FREE char *plain = name_without_clone(name), *call = fold(plain, '(', ')', NULL);
    if (text_ends(call, " const"))
        call[strlen(call) - strlen(" const")] = '\0';
    AUTO_FREE char *bare = fold(call, '<', '>', NULL);
    if (strcmp(typed, call) == 0 || strcmp(typed, bare) == 0)
        return FIT_BARE;
    if (text_matches(typed, name))
        return FIT_GLOB;
    bool is_end =
        *typed && text_ends(bare, typed) && strchr(": .", bare[strlen(bare) - strlen(typed) - 1]);
    return is_end ? FIT_LAST_PART : FIT_NONE;
}
