#include "base/name.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"

static const char ellipsis[] = "..", tag_start[] = " [#", clone_start[] = " [clone ";

enum {
    TAG_DIGITS = 12,
    TAG_LENGTH = sizeof(tag_start) - 1 + TAG_DIGITS + 1,
    NARROWEST_BESIDE_TAG = 12,
    ABRIDGED_BYTES = 512, /* what a name too long to keep is cut down to, without its tag */
    DEEPEST_KEPT = 2,     /* levels of template arguments in that */
    LONGEST_CLONE = 256,
};

/* The length of "operator<<" or the like at `at`, whose signs are no brackets; else 0. */
static size_t operator_length(const char *name, const char *at)
{
    static const char word[] = "operator", anonymous[] = "(anonymous namespace)";
    static const char *const signs[] = {"<=>", "<<=", ">>=", "()", "->", "<<",
                                        ">>",  "<=",  ">=",  "<",  ">"};
    if (*at != 'o' && *at != '(' && *at != '-')
        return 0;
    if (text_starts(at, anonymous))
        return strlen(anonymous);
    if (!text_starts(at, word) || (at > name && (isalnum((unsigned char)at[-1]) || at[-1] == '_')))
        return text_starts(at, "->") ? 2 : 0;
    for (size_t i = 0; i < LENGTH(signs); i++)
        if (text_starts(at + strlen(word), signs[i]))
            return strlen(word) + strlen(signs[i]);
    return strlen(word);
}

/*
 * Puts `filler` for what is in each pair of `open` and `close` that lies within `kept` others; with
 * NULL the pair goes too.
 */
static char *fold_within(const char *name, char open, char close, const char *filler, size_t kept)
{
    struct buffer out = {0};
    buffer_extend(&out, 0);
    size_t depth = 0;
    for (const char *at = name, *opened = NULL; *at;) {
        size_t length = operator_length(name, at);
        /* Rust's "<T as Trait>::f" starts with one, and is nothing without it. */
        bool opens = !length && *at == open && at > name, closes = !length && *at == close && depth;
        if (opens && depth++ == kept)
            opened = at;
        if (depth <= kept)
            buffer_add(&out, at, length ?: 1);
        if (closes && --depth == kept && filler)
            buffer_printf(&out, "%c%s%c", open, at - opened > 1 ? filler : "", close);
        at += length ?: 1;
        if (!*at && depth > kept) /* it was no bracket */
            buffer_add_text(&out, opened);
    }
    return out.at;
}

static char *fold(const char *name, char open, char close, const char *filler)
{
    return fold_within(name, open, close, filler, 0);
}

/* Where the name's tag starts, or NULL. */
static const char *find_tag(const char *name)
{
    for (const char *at = name; (at = strstr(at, tag_start)); at++)
        if (strspn(at + strlen(tag_start), "0123456789abcdef") == TAG_DIGITS &&
            at[TAG_LENGTH - 1] == ']')
            return at;
    return NULL;
}

/* FNV-1a, which unlike our tables' hash is the same in every process and on every host. */
static char *make_tag(const char *whole)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *whole; whole++)
        hash = (hash ^ (uint8_t)*whole) * 0x100000001b3;
    hash = (hash ^ hash >> 4 * TAG_DIGITS) & ((UINT64_C(1) << 4 * TAG_DIGITS) - 1);
    return mem_printf("%s%0*" PRIx64 "]", tag_start, TAG_DIGITS, hash);
}

/* The one that it has, or would get. */
static char *tag_of(const char *name)
{
    const char *tag = find_tag(name);
    AUTO_FREE char *plain = name_without_clone(name);
    return tag ? mem_strndup(tag, TAG_LENGTH) : make_tag(plain);
}

static char *without_tag(const char *name)
{
    const char *tag = find_tag(name);
    return tag ? mem_printf("%.*s%s", (int)(tag - name), name, tag + TAG_LENGTH) : mem_strdup(name);
}

static void cut_ending(char *name, const char *ending)
{
    if (text_ends(name, ending))
        name[strlen(name) - strlen(ending)] = '\0';
}

/* What a person would type: no parameters, and nothing that the compiler added. */
static char *without_parameters(const char *name)
{
    AUTO_FREE char *untagged = without_tag(name), *plain = name_without_clone(untagged);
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

static char *bare_name(const char *name)
{
    AUTO_FREE char *call = without_parameters(name);
    return without_arguments(call);
}

/* NULL if it does not fit even without all the parts that can go. */
static char *without_parts(const char *name, size_t width)
{
    if (text_width(name) <= width)
        return mem_strdup(name);
    AUTO_FREE char *shorter = fold(name, '(', ')', ellipsis);
    if (text_width(shorter) <= width)
        return TAKE(shorter);
    AUTO_FREE char *folded = fold(shorter, '<', '>', ellipsis);
    if (text_width(folded) <= width)
        return TAKE(folded);
    AUTO_FREE char *bare = bare_name(name);
    if (text_width(bare) <= width)
        return TAKE(bare);
    /* The end says more than the namespaces do. */
    size_t room = width - MIN(width, strlen(ellipsis));
    const char *scope = strstr(text_tail(bare, room + strlen("::")), "::");
    return scope && scope[2] ? mem_printf("%s%s", ellipsis, scope + 2) : NULL;
}

static char *shorten(const char *name, size_t width)
{
    char *shorter = without_parts(name, width);
    if (shorter)
        return shorter;
    AUTO_FREE char *bare = bare_name(name);
    size_t room = width - MIN(width, strlen(ellipsis));
    return mem_printf("%.*s%.*s%s", (int)text_head(bare, room / 3), bare, (int)(width - room),
                      ellipsis, text_tail(bare, room - room / 3));
}

char *name_shorten_distinct(const char *name, size_t width)
{
    if (text_width(name) <= width)
        return mem_strdup(name);
    AUTO_FREE char *untagged = without_tag(name);
    if (width < TAG_LENGTH + NARROWEST_BESIDE_TAG)
        return shorten(untagged, width);
    AUTO_FREE char *shorter = shorten(untagged, width - TAG_LENGTH), *tag = tag_of(name);
    return mem_printf("%s%s", shorter, tag);
}

char *name_shorten(const char *name, size_t width)
{
    return find_tag(name) ? name_shorten_distinct(name, width) : shorten(name, width);
}

char *name_forms(const char *name)
{
    enum { MOST_FORMS = 16 };
    AUTO_FREE char *untagged = without_tag(name), *bare = bare_name(untagged), *tag = tag_of(name);
    if (strcmp(bare, name) == 0 && !strstr(name, "::"))
        return NULL;
    struct buffer forms = {0};
    buffer_printf(&forms, "%s\n%s", tag, bare);
    for (size_t width = text_width(name), count = 0; width && count < MOST_FORMS; count++) {
        AUTO_FREE char *form = without_parts(untagged, width - 1);
        width = form ? MIN(text_width(form), width - 1) : 0;
        if (form)
            buffer_printf(&forms, "\n%s", form);
    }
    return forms.at;
}

static bool is_inside_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* To ABRIDGED_BYTES. The function's own name is outside all brackets, and near the end. */
static char *abridge(const char *name)
{
    AUTO_FREE char *shorter = mem_strdup(name);
    for (size_t kept = DEEPEST_KEPT + 1; kept-- && strlen(shorter) > ABRIDGED_BYTES;) {
        AUTO_FREE char *longer = shorter;
        shorter = fold_within(longer, '<', '>', ellipsis, kept);
    }
    if (strlen(shorter) <= ABRIDGED_BYTES)
        return TAKE(shorter);
    AUTO_FREE char *folded = fold(shorter, '(', ')', ellipsis);
    if (strlen(folded) <= ABRIDGED_BYTES)
        return TAKE(folded);
    size_t head = ABRIDGED_BYTES / 4, tail = strlen(folded) - ABRIDGED_BYTES / 2;
    while (head && is_inside_character(folded[head]))
        head--;
    while (is_inside_character(folded[tail]))
        tail++;
    return mem_printf("%.*s%s%s", (int)head, folded, ellipsis, folded + tail);
}

/* A suffix is kept as it is, so one of absurd length counts as part of the name. */
static char *without_short_clone(const char *name)
{
    AUTO_FREE char *plain = name_without_clone(name);
    return strlen(name + strlen(plain)) <= LONGEST_CLONE ? TAKE(plain) : mem_strdup(name);
}

char *name_abridge(const char *name, const char *whole)
{
    AUTO_FREE char *plain = without_short_clone(name), *shorter = abridge(plain),
                   *tag = make_tag(whole ?: plain);
    return mem_printf("%s%s%s", shorter, tag, name + strlen(plain));
}

char *name_bound(const char *name)
{
    return strlen(name) <= NAME_LONGEST ? mem_strdup(name) : name_abridge(name, NULL);
}

char *name_without_clone(const char *name)
{
    static const char *const marks[] = {clone_start, ".constprop.", ".isra.", ".part.",
                                        ".cold.",    ".lto_priv.",  ".llvm.", ".__uniq."};
    size_t length = strlen(name) - (text_ends(name, ".cold") ? strlen(".cold") : 0);
    for (size_t i = 0; i < LENGTH(marks); i++) {
        const char *mark = strstr(name, marks[i]);
        if (mark && mark > name && (i == 0 || isdigit((unsigned char)mark[strlen(marks[i])])))
            length = MIN(length, (size_t)(mark - name));
    }
    return mem_strndup(name, length);
}

char *name_shorten_path(const char *path, size_t width)
{
    if (text_width(path) <= width)
        return mem_strdup(path);
    const char *tail = text_tail(path, width - MIN(width, strlen(ellipsis)));
    return mem_printf("%.*s%s", (int)MIN(width, strlen(ellipsis)), ellipsis,
                      strchr(tail, '/') ?: tail);
}

char *name_with_file(const char *name, const char *module, const char *language, size_t file_width)
{
    if (!language || !*language)
        return mem_strdup(name);
    AUTO_FREE char *no_file = mem_printf("[%s]", language),
                   *file = name_shorten_path(module, file_width);
    return strcmp(module, no_file) == 0 ? mem_strdup(name) : mem_printf("%s (%s)", name, file);
}

static bool is_last_part(const char *typed, const char *name)
{
    return *typed && strlen(name) > strlen(typed) && text_ends(name, typed) &&
           strchr(": .#\\", name[strlen(name) - strlen(typed) - 1]);
}

/* Whether `typed` is this name as a report may have shown it. */
static bool is_shown_as(const char *typed, const char *name)
{
    const char *typed_tag = find_tag(typed);
    if (!typed_tag && !strstr(typed, ellipsis))
        return false;
    AUTO_FREE char *tag = typed_tag ? tag_of(name) : NULL, *untagged = without_tag(name);
    if (tag)
        return text_starts(typed_tag, tag);
    /* A wide character can leave a column unused on each side of a cut. */
    for (size_t unused = 0; unused <= 2; unused++) {
        AUTO_FREE char *shown = shorten(untagged, text_width(typed) + unused);
        if (strcmp(typed, shown) == 0)
            return true;
    }
    return false;
}

enum name_fit name_fit(const char *typed, const char *name)
{
    if (strcmp(typed, name) == 0)
        return FIT_EXACT;
    AUTO_FREE char *call = without_parameters(name), *bare = without_arguments(call),
                   *untagged = without_tag(name);
    if (strcmp(typed, call) == 0 || strcmp(typed, bare) == 0 || is_shown_as(typed, name))
        return FIT_BARE;
    if (text_matches(typed, name) || (find_tag(name) && text_matches(typed, untagged)))
        return FIT_GLOB;
    AUTO_FREE char *plain = name_without_clone(untagged);
    return is_last_part(typed, bare) || is_last_part(typed, call) || is_last_part(typed, plain)
               ? FIT_LAST_PART
               : FIT_NONE;
}

static bool is_end_of_path(const char *typed, const char *path)
{
    /* As name_shorten_path may have cut it. */
    if (text_starts(typed, ellipsis) && text_ends(path, typed + strlen(ellipsis)))
        return true;
    return strcmp(typed, path) == 0 ||
           (*typed && text_ends(path, typed) && path[strlen(path) - strlen(typed) - 1] == '/');
}

enum name_fit name_fit_with_file(const char *typed, const char *name, const char *path)
{
    enum name_fit best = name_fit(typed, name);
    /* A name and a path can both have brackets of their own. */
    for (const char *at = typed; text_ends(typed, ")") && (at = strstr(at, " (")); at++) {
        AUTO_FREE char *function = mem_strndup(typed, at - typed),
                       *file = mem_strndup(at + strlen(" ("), strlen(at) - strlen(" ()"));
        enum name_fit fit = is_end_of_path(file, path) ? name_fit(function, name) : FIT_NONE;
        /* So that "a/b.py" can be chosen beside "c/a/b.py". */
        if (fit == FIT_EXACT && strcmp(file, path) != 0)
            fit = FIT_BARE;
        best = MAX(best, fit);
    }
    return best;
}
