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
    static const char *const signs[] = {"<=>", "<<=", ">>=", "()", "->", "<<",
                                        ">>",  "<=",  ">=",  "<",  ">"};
    if (text_starts(at, anonymous))
        return strlen(anonymous);
    if (!text_starts(at, word) || (at > name && (isalnum((unsigned char)at[-1]) || at[-1] == '_')))
        return text_starts(at, "->") ? 2 : 0;
    for (size_t i = 0; i < LENGTH(signs); i++)
        if (text_starts(at + strlen(word), signs[i]))
            return strlen(word) + strlen(signs[i]);
    return strlen(word);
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

static void cut_ending(char *name, const char *ending)
{
    if (text_ends(name, ending))
        name[strlen(name) - strlen(ending)] = '\0';
}

/* What a person would type: no parameters, and nothing that the compiler added. */
static char *without_parameters(const char *name)
{
    AUTO_FREE char *plain = name_without_clone(name);
    char *call = fold(plain, '(', ')', NULL);
    cut_ending(call, " &&");
    cut_ending(call, " &");
    cut_ending(call, " const");
    for (char *tag, *end; (tag = strstr(call, "[abi:")) && (end = strchr(tag, ']'));)
        memmove(tag, end + 1, strlen(end + 1) + 1);
    return call;
}

static char *without_arguments(const char *call)
{
    char *bare = fold(call, '<', '>', NULL);
    cut_ending(bare, " "); /* as in "operator<< <int>" */
    return bare;
}

char *name_shorten(const char *name, size_t width)
{
    if (text_width(name) <= width)
        return mem_strdup(name);
    AUTO_FREE char *shorter = fold(name, '(', ')', ellipsis);
    if (text_width(shorter) <= width)
        return TAKE(shorter);
    AUTO_FREE char *folded = fold(shorter, '<', '>', ellipsis);
    if (text_width(folded) <= width)
        return TAKE(folded);
    AUTO_FREE char *call = without_parameters(name), *bare = without_arguments(call);
    size_t length = text_width(bare), room = width - MIN(width, strlen(ellipsis));
    if (length <= width)
        return TAKE(bare);
    /* The end says more than the namespaces do. */
    const char *scope = strstr(skip_characters(bare, length - MIN(length, room + 2)), "::");
    if (scope && scope[2])
        return mem_printf("%s%s", ellipsis, scope + 2);
    size_t head = room / 3;
    return mem_printf("%.*s%.*s%s", (int)(skip_characters(bare, head) - bare), bare,
                      (int)(width - room), ellipsis, skip_characters(bare, length - (room - head)));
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

static bool is_last_part(const char *typed, const char *name)
{
    return *typed && strlen(name) > strlen(typed) && text_ends(name, typed) &&
           strchr(": .", name[strlen(name) - strlen(typed) - 1]);
}

enum name_fit name_fit(const char *typed, const char *name)
{
    if (strcmp(typed, name) == 0)
        return FIT_EXACT;
    AUTO_FREE char *call = without_parameters(name), *bare = without_arguments(call);
    /* It may have been copied from a report. */
    AUTO_FREE char *shown = strstr(typed, ellipsis) ? name_shorten(name, text_width(typed)) : NULL;
    if (strcmp(typed, call) == 0 || strcmp(typed, bare) == 0 || text_equal(typed, shown))
        return FIT_BARE;
    if (text_matches(typed, name))
        return FIT_GLOB;
    AUTO_FREE char *plain = name_without_clone(name);
    return is_last_part(typed, bare) || is_last_part(typed, call) || is_last_part(typed, plain)
               ? FIT_LAST_PART
               : FIT_NONE;
}
