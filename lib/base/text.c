#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <locale.h>
#include <pthread.h>
#include <unistr.h>
#include <wchar.h>

#include "base/mem.h"
#include "base/scope.h"

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, TEXT_LOCALE, NULL);
}

/* For this thread. Returns the locale to go back to. */
static locale_t use_utf8(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    return uselocale(utf8);
}

static bool is_control(ucs4_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

static size_t acceptable_prefix(const uint8_t *bytes, size_t size, bool allow_controls)
{
    size_t at = 0;
    while (at < size) {
        ucs4_t code;
        int length = u8_mbtoucr(&code, bytes + at, size - at);
        if (length < 0 || !code || (!allow_controls && is_control(code)))
            break;
        at += length;
    }
    return at;
}

static void add_escaped(struct buffer *out, const uint8_t *bytes, size_t size, bool allow_controls)
{
    for (;;) {
        size_t good = acceptable_prefix(bytes, size, allow_controls);
        buffer_add(out, bytes, good);
        if (good == size)
            return;
        buffer_printf(out, "\\x%02x", bytes[good]);
        bytes += good + 1;
        size -= good + 1;
    }
}

void text_add_clean(struct buffer *out, const void *bytes, size_t size)
{
    add_escaped(out, bytes, size, false);
}

void text_add_utf8(struct buffer *out, const void *bytes, size_t size)
{
    add_escaped(out, bytes, size, true);
}

char *text_clean(const char *text)
{
    struct buffer clean = {0};
    if (text)
        text_add_clean(&clean, text, strlen(text));
    return clean.at;
}

bool text_is_clean(const char *text)
{
    size_t size = strlen(text);
    return acceptable_prefix((const uint8_t *)text, size, false) == size;
}

/* Returns the length of the character at `text`. Cleaning makes four columns of a stray byte. */
static size_t measure(const char *text, size_t *columns)
{
    if (isascii(*text))
        return *columns = 1;
    ucs4_t code;
    int length = u8_strmbtouc(&code, (const uint8_t *)text);
    locale_t before = use_utf8();
    int width = length > 0 ? wcwidth((wchar_t)code) : (int)strlen("\\xNN");
    uselocale(before);
    *columns = width < 0 ? 1 : width;
    return MAX(length, 1);
}

size_t text_width(const char *text)
{
    size_t width = 0;
    for (size_t columns; *text; width += columns)
        text += measure(text, &columns);
    return width;
}

size_t text_head(const char *text, size_t width)
{
    const char *at = text;
    while (*at) {
        size_t columns, length = measure(at, &columns);
        if (columns > width)
            break;
        width -= columns;
        at += length;
    }
    return at - text;
}

const char *text_tail(const char *text, size_t width)
{
    for (size_t left = text_width(text); *text;) {
        size_t columns, length = measure(text, &columns);
        if (left <= width && columns)
            break;
        left -= columns;
        text += length;
    }
    return text;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

size_t text_distance(const char *a, const char *b)
{
    enum { LONGEST = 64 };
    uint8_t cost[LONGEST + 1][LONGEST + 1];
    size_t rows = strnlen(a, LONGEST), columns = strnlen(b, LONGEST);
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

static bool has_word_that_starts(const char *text, const char *start)
{
    const char *found = strcasestr(text, start);
    return found && (found == text || !isalpha((unsigned char)found[-1]));
}

bool text_is_near(const char *typed, const char *name)
{
    enum { SHORTEST_PART = 4, LETTERS_PER_SLIP = 3 };
    size_t length = strlen(typed), shorter = MIN(length, strlen(name));
    if (shorter >= SHORTEST_PART &&
        (has_word_that_starts(name, typed) || has_word_that_starts(typed, name)))
        return true;
    return text_distance(typed, name) <= MAX(length / LETTERS_PER_SLIP, 1);
}

void text_copy(char *out, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);
    memmove(out, text, length);
    out[length] = '\0';
}

bool text_ends(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool is_printable_ascii(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

/*
 * Where characters do not match, glibc tries bytes, so that "caf??" would match "café". With this
 * start, which matches only as characters, that second try always fails.
 */
static char *as_characters(const char *start, const char *text)
{
    AUTO_FREE char *clean = text_clean(text);
    return mem_printf("%s/%s", start, clean);
}

bool text_matches(const char *glob, const char *text)
{
    if (!glob || strcmp(glob, text) == 0)
        return true;
    if (is_printable_ascii(glob) && is_printable_ascii(text)) /* `--only` asks for every sample */
        return fnmatch(glob, text, FNM_NOESCAPE) == 0;
    AUTO_FREE char *pattern = as_characters("?", glob), *subject = as_characters("é", text);
    locale_t before = use_utf8();
    int result = fnmatch(pattern, subject, FNM_NOESCAPE);
    uselocale(before);
    return result == 0;
}

const char *text_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
