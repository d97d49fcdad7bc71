#include "config/value.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

/* The place of `text` among words that end in NULL, or -1. */
static int find_word(const char *text, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(text, words[i]) == 0)
            return i;
    return -1;
}

static bool means_no_limit(const char *text)
{
    return find_word(text, (const char *[]){"unlimited", "infinity", "none", "never", "off", "0",
                                            NULL}) >= 0;
}

static int parse_name(const struct setting *setting, const char *text, void *value,
                      struct error *error)
{
    if (strlen(text) >= setting->most || !text_is_clean(text))
        return fail(error, EINVAL, "%s wants printable text of less than %" PRIu64 " bytes",
                    setting->key, setting->most);
    text_copy(value, setting->most, text);
    return 0;
}

static int parse_path(const struct setting *setting, const char *text, void *value,
                      struct error *error)
{
    if (*text != '/')
        return fail(error, EINVAL, "%s wants a path that starts with /, not '%s'", setting->key,
                    text);
    return parse_name(setting, text, value, error);
}

static void print_text(const void *value, struct buffer *out)
{
    const char *text = value;
    /* What holds both kinds of quote can only have been written bare. */
    const char *quote = !strpbrk(text, " #;\"'") ? ""
                        : !strchr(text, '"')     ? "\""
                        : !strchr(text, '\'')    ? "'"
                                                 : "";
    buffer_printf(out, "%s%s%s", quote, text, quote);
}

static int parse_switch(const struct setting *setting, const char *text, void *value,
                        struct error *error)
{
    int place = find_word(
        text, (const char *[]){"no", "yes", "false", "true", "off", "on", "0", "1", NULL});
    if (place < 0)
        return fail(error, EINVAL, "%s wants yes or no, not '%s'", setting->key, text);
    *(bool *)value = place % 2;
    return 0;
}

static void print_switch(const void *value, struct buffer *out)
{
    buffer_add_text(out, *(const bool *)value ? "yes" : "no");
}

static int parse_number(const struct setting *setting, const char *text, void *value,
                        struct error *error)
{
    return units_parse_number(setting->key, text, setting->least, setting->most, value, error);
}

static void print_number(const void *value, struct buffer *out)
{
    buffer_printf(out, "%" PRIu64, *(const uint64_t *)value);
}

static int parse_size(const struct setting *setting, const char *text, void *value,
                      struct error *error)
{
    uint64_t *bytes = value;
    *bytes = 0;
    if (means_no_limit(text))
        return 0;
    TRY(units_parse_size(setting->key, text, bytes, error));
    if (*bytes < setting->least)
        return fail(error, EINVAL,
                    "%s must be %s or more, and '%s' is %s" CURE "add a unit such as M or G",
                    setting->key, units_bytes(setting->least).text, text, units_bytes(*bytes).text);
    return 0;
}

/* In the largest unit that loses nothing. */
static void print_exact_size(uint64_t bytes, struct buffer *out)
{
    static const char *const names[] = {"", " KiB", " MiB", " GiB", " TiB"};
    size_t unit = 0;
    for (; bytes && bytes % 1024 == 0 && unit + 1 < LENGTH(names); unit++)
        bytes /= 1024;
    buffer_printf(out, "%" PRIu64 "%s", bytes, names[unit]);
}

static void print_size(const void *value, struct buffer *out)
{
    if (*(const uint64_t *)value)
        print_exact_size(*(const uint64_t *)value, out);
    else
        buffer_add_text(out, "unlimited");
}

/* A guess between seconds and days, or minutes and months, could cost someone their history. */
static int parse_duration(const struct setting *setting, const char *text, void *value,
                          struct error *error)
{
    *(int64_t *)value = 0;
    if (means_no_limit(text))
        return 0;
    TRY(units_parse_duration(setting->key, text, value, error));
    char last = text[strlen(text) - 1];
    if (!isalpha((unsigned char)last))
        return fail(error, EINVAL, "%s needs a unit: %ss or %sd, for example", setting->key, text,
                    text);
    if (last == 'M' && strpbrk(text, "DdHhMWw") == text + strlen(text) - 1)
        return fail(error, EINVAL,
                    "in %s, '%s' could be minutes or months" CURE "write min, or give days",
                    setting->key, text);
    return 0;
}

static void print_duration(const void *value, struct buffer *out)
{
    static const struct {
        const char *name;
        int64_t ns;
    } units[] = {{"d", DAY},    {"h", HOUR},         {"min", MINUTE},
                 {"s", SECOND}, {"ms", MILLISECOND}, {"ns", 1}};
    int64_t ns = *(const int64_t *)value;
    size_t unit = 0;
    while (ns % units[unit].ns)
        unit++;
    if (ns)
        buffer_printf(out, "%" PRId64 "%s", ns / units[unit].ns, units[unit].name);
    else
        buffer_add_text(out, "unlimited");
}

static int parse_headroom(const struct setting *setting, const char *text, void *value,
                          struct error *error)
{
    struct headroom *headroom = value;
    *headroom = (struct headroom){0};
    if (!text_ends(text, "%"))
        return parse_size(setting, text, &headroom->bytes, error);
    char *end;
    headroom->percent = strtod(text, &end);
    if (!isdigit((unsigned char)*text) || strcmp(end + strspn(end, " "), "%") != 0 ||
        headroom->percent > 99)
        return fail(error, EINVAL, "%s wants a share from 0%% to 99%%, or a size, not '%s'",
                    setting->key, text);
    return 0;
}

static void print_headroom(const void *value, struct buffer *out)
{
    const struct headroom *headroom = value;
    if (headroom->bytes)
        print_exact_size(headroom->bytes, out);
    else
        buffer_printf(out, "%.15g%%", headroom->percent);
}

static const char *const argument_words[] = {
    [ARGUMENTS_OF_COMMANDS] = "commands", [ARGUMENTS_ALL] = "all", [ARGUMENTS_NONE] = "none", NULL};

static int parse_arguments(const struct setting *setting, const char *text, void *value,
                           struct error *error)
{
    int place = find_word(text, argument_words);
    if (place < 0)
        return fail(error, EINVAL, "%s wants commands, all or none, not '%s'", setting->key, text);
    *(enum arguments *)value = place;
    return 0;
}

static void print_arguments(const void *value, struct buffer *out)
{
    buffer_add_text(out, argument_words[*(const enum arguments *)value]);
}

const struct value_kind value_path = {parse_path, print_text};
const struct value_kind value_name = {parse_name, print_text};
const struct value_kind value_switch = {parse_switch, print_switch};
const struct value_kind value_number = {parse_number, print_number};
const struct value_kind value_size = {parse_size, print_size};
const struct value_kind value_duration = {parse_duration, print_duration};
const struct value_kind value_headroom = {parse_headroom, print_headroom};
const struct value_kind value_arguments = {parse_arguments, print_arguments};
