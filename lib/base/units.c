#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "base/cursor.h"

enum { LONGEST_RANGE = 65536 };

static struct cursor over_text(const char *text)
{
    return cursor_over(text, strlen(text));
}

int units_parse_number(const char *what, const char *text, uint64_t least, uint64_t most,
                       uint64_t *number, struct error *error)
{
    struct cursor in = over_text(text);
    uint64_t value = cursor_number(&in, 10);
    if (in.failed || in.left || value < least || value > most)
        return fail(error, EINVAL,
                    "%s wants a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", what,
                    least, most, text);
    *number = value;
    return 0;
}

/* Reads ".25", if that comes next, as billionths. */
static int64_t read_fraction(struct cursor *in)
{
    int64_t billionths = 0;
    if (cursor_accept(in, "."))
        for (int64_t place = SECOND / 10; in->left && isdigit(*in->at); place /= 10)
            billionths += (cursor_u8(in) - '0') * place;
    return billionths;
}

/* Returns the nanoseconds in the unit that comes next, or 0. */
static int64_t read_unit(struct cursor *in)
{
    static const struct {
        const char *name;
        int64_t ns;
    } units[] = {{"ns", 1},          {"us", MICROSECOND}, {"ms", MILLISECOND}, {"s", SECOND},
                 {"sec", SECOND},    {"second", SECOND},  {"m", MINUTE},       {"min", MINUTE},
                 {"minute", MINUTE}, {"h", HOUR},         {"hr", HOUR},        {"hour", HOUR},
                 {"d", DAY},         {"day", DAY},        {"w", 7 * DAY},      {"week", 7 * DAY}};
    size_t length = 0;
    while (length < in->left && isalpha(in->at[length]))
        length++;
    const char *word = cursor_take(in, length);
    if (word && length > 2 && tolower((unsigned char)word[length - 1]) == 's') /* a plural */
        length--;
    for (size_t i = 0; word && i < LENGTH(units); i++)
        if (strlen(units[i].name) == length && strncasecmp(units[i].name, word, length) == 0)
            return units[i].ns;
    return 0;
}

static bool read_duration(const char *text, bool allow_bare, int64_t *ns)
{
    struct cursor in = over_text(text);
    __int128 total = 0;
    do {
        __int128 billionths = (__int128)cursor_number(&in, 10) * SECOND;
        billionths += read_fraction(&in);
        cursor_skip_blanks(&in);
        int64_t unit = !in.left && allow_bare ? SECOND : read_unit(&in);
        if (in.failed || !unit || billionths / SECOND > INT64_MAX / unit)
            return false;
        total += billionths * unit / SECOND;
        allow_bare = false;
    } while (in.left);
    *ns = (int64_t)total;
    return total < INT64_MAX / 2;
}

int units_parse_duration(const char *what, const char *text, int64_t *ns, struct error *error)
{
    int64_t value;
    if (!read_duration(text, true, &value) || value <= 0)
        return fail(error, EINVAL, "%s wants a duration such as 500ms, 30s, 5m, 2h or 7d, not '%s'",
                    what, text);
    *ns = value;
    return 0;
}

int units_parse_size(const char *what, const char *text, uint64_t *bytes, struct error *error)
{
    static const char letters[] = "kmgt";
    struct cursor in = over_text(text);
    unsigned __int128 billionths = (unsigned __int128)cursor_number(&in, 10) * SECOND;
    billionths += read_fraction(&in);
    cursor_skip_blanks(&in);
    const char *unit = text + strlen(text) - in.left;
    const char *letter = *unit ? strchr(letters, tolower((unsigned char)*unit)) : NULL;
    const char *rest = unit + (letter != NULL);
    bool is_decimal = strcasecmp(rest, "b") == 0;
    bool is_known = !*rest || is_decimal ||
                    (letter ? strcasecmp(rest, "i") == 0 || strcasecmp(rest, "ib") == 0
                            : strcasecmp(rest, "bytes") == 0);
    for (long power = letter ? letter - letters + 1 : 0; power && billionths >> 100 == 0; power--)
        billionths *= is_decimal ? 1000 : 1024;
    if (in.failed || !is_known || billionths / SECOND > INT64_MAX / 2)
        return fail(error, EINVAL, "%s wants a size such as 500M, 2G or 1.5 GiB, not '%s'", what,
                    text);
    *bytes = billionths / SECOND;
    return 0;
}

static int read_field(struct cursor *in, const char *before, unsigned least, unsigned most)
{
    if (*before && !cursor_accept(in, before))
        in->failed = true;
    uint64_t value = cursor_number(in, 10);
    if (value < least || value > most)
        in->failed = true;
    return in->failed ? 0 : (int)value;
}

/* Reads HH:MM[:SS[.fraction]] and returns the fraction. */
static int64_t read_clock(struct cursor *in, struct tm *fields)
{
    fields->tm_hour = read_field(in, "", 0, 23);
    fields->tm_min = read_field(in, ":", 0, 59);
    fields->tm_sec = cursor_accept(in, ":") ? read_field(in, "", 0, 60) : 0;
    return read_fraction(in);
}

/* Reads Z, UTC, +02, +0200 or +02:00 as seconds east of Greenwich. */
static int read_zone(struct cursor *in)
{
    if (cursor_accept(in, "Z") || cursor_accept(in, "z") || cursor_accept(in, "UTC"))
        return 0;
    bool west = cursor_accept(in, "-"), packed = in->left == (west ? 4U : 5U);
    int hours = read_field(in, west ? "" : "+", 0, packed ? 1459 : 14), minutes = 0;
    if (cursor_accept(in, ":")) {
        minutes = read_field(in, "", 0, 59);
    } else if (packed) {
        minutes = hours % 100;
        hours /= 100;
    }
    in->failed |= minutes > 59;
    return (west ? -60 : 60) * (hours * 60 + minutes);
}

static time_t local_seconds(struct tm fields)
{
    fields.tm_isdst = -1;
    return mktime(&fields);
}

static bool read_iso(const char *text, int64_t *ns)
{
    struct cursor in = over_text(text);
    struct tm fields = {0};
    int64_t fraction = 0;
    fields.tm_year = read_field(&in, "", 1970, 2200) - 1900;
    fields.tm_mon = read_field(&in, "-", 1, 12) - 1;
    fields.tm_mday = read_field(&in, "-", 1, 31);
    if (cursor_accept(&in, "T") || cursor_accept(&in, "t") || cursor_accept(&in, " "))
        fraction = read_clock(&in, &fields);
    cursor_skip_blanks(&in);
    struct tm normal = fields;
    time_t seconds = timegm(&normal);
    seconds = in.left ? seconds - read_zone(&in) : local_seconds(fields);
    *ns = in.failed ? 0 : seconds * SECOND + fraction;
    /* February 30 would come back as a day in March. */
    return !in.failed && !in.left && normal.tm_mon == fields.tm_mon;
}

static bool read_time_of_day(const char *text, int64_t now, int64_t *ns)
{
    struct cursor in = over_text(text);
    struct tm fields;
    localtime_r(&(time_t){now / SECOND}, &fields);
    int64_t fraction = read_clock(&in, &fields);
    if (local_seconds(fields) > now / SECOND)
        fields.tm_mday--;
    *ns = local_seconds(fields) * SECOND + fraction;
    return !in.failed && !in.left;
}

static bool read_unix(const char *text, int64_t *ns)
{
    struct cursor in = over_text(text);
    if (!cursor_accept(&in, "@"))
        return false;
    uint64_t seconds = cursor_number(&in, 10);
    if (seconds >= INT64_MAX / SECOND)
        return false;
    *ns = (int64_t)seconds * SECOND + read_fraction(&in);
    return !in.failed && !in.left;
}

int units_parse_time(const char *what, const char *text, int64_t now, int64_t *ns,
                     struct error *error)
{
    int64_t value = 0;
    if (strcasecmp(text, "now") == 0 || read_duration(text, false, &value))
        value = now - value;
    else if (!read_unix(text, &value) && !read_iso(text, &value) &&
             !read_time_of_day(text, now, &value))
        return fail(error, EINVAL,
                    "%s wants a time such as 5m (ago), +10s (from the start), 03:12, "
                    "2030-01-31T03:12:00Z or @1900000000 "
                    "(Unix seconds), not '%s'",
                    what, text);
    *ns = value;
    return 0;
}

int units_parse_bound(const char *what, const char *text, struct time_bound *bound,
                      struct error *error)
{
    int64_t ns = 0;
    bool is_offset = *text == '+' && read_duration(text + 1, true, &ns);
    if (!is_offset)
        TRY(units_parse_time(what, text, clock_unix(), &ns, error));
    *bound = (struct time_bound){ns ?: 1, is_offset};
    if (!is_offset && read_time_of_day(text, ns + DAY + 2 * HOUR, &ns)) /* a day can be longer */
        bound->later_ns = ns;
    return 0;
}

void units_settle_window(const struct time_bound *since, struct time_bound *until)
{
    /* Not one that was typed the wrong way round, and would span nearly a day. */
    if (!since->is_offset && until->ns < since->ns && until->later_ns > since->ns &&
        until->later_ns - since->ns < DAY / 2)
        until->ns = until->later_ns;
}

int units_choose(const char *what, const char *text, const char *words, struct error *error)
{
    int place = 0;
    for (const char *word = words; *word; place++) {
        size_t length = strcspn(word, "|");
        if (strlen(text) == length && strncasecmp(text, word, length) == 0)
            return place;
        word += length + (word[length] != '\0');
    }
    return fail(error, EINVAL, "%s takes %s, not '%s'", what, words, text);
}

int units_parse_list(const char *what, const char *text, uint32_t most, id_list *list,
                     struct error *error)
{
    struct cursor in = over_text(text);
    size_t before = list->len;
    do {
        uint64_t first = cursor_number(&in, 10);
        uint64_t last = cursor_accept(&in, "-") ? cursor_number(&in, 10) : first;
        in.failed |= last < first || last > most || last - first + list->len > LONGEST_RANGE;
        for (uint64_t id = first; !in.failed && id <= last; id++)
            vec_add(list, id);
        /* Blanks separate too: that is how pidof and pgrep print. */
    } while (cursor_accept(&in, ",") || cursor_accept(&in, " ") || cursor_accept(&in, "\n"));
    if (in.failed || in.left) {
        list->len = before;
        return fail(error, EINVAL, "%s wants numbers up to %u, such as 3 or 0,2-5, not '%s'", what,
                    most, text);
    }
    id_list_sort(list);
    return 0;
}

struct short_text units_duration(int64_t ns)
{
    struct short_text out;
    int64_t seconds = ns / SECOND;
    /* What would round up to 1000 takes the next unit. */
    if (ns < MILLISECOND - MICROSECOND / 2)
        snprintf(out.text, sizeof(out.text), "%.0fus", (double)ns / MICROSECOND);
    else if (ns < SECOND - MILLISECOND / 20)
        snprintf(out.text, sizeof(out.text), "%.1fms", (double)ns / MILLISECOND);
    else if (seconds < 120)
        snprintf(out.text, sizeof(out.text), "%.2fs", (double)ns / SECOND);
    else if (seconds < 7200)
        snprintf(out.text, sizeof(out.text), "%dm%02ds", (int)seconds / 60, (int)seconds % 60);
    else if (ns < 2 * DAY)
        snprintf(out.text, sizeof(out.text), "%dh%02dm", (int)seconds / 3600,
                 (int)(seconds / 60 % 60));
    else
        snprintf(out.text, sizeof(out.text), "%dd%02dh", (int)(ns / DAY), (int)(ns / HOUR % 24));
    return out;
}

struct short_text units_bytes(uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    struct short_text out;
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < LENGTH(names); unit++)
        value /= 1024;
    snprintf(out.text, sizeof(out.text), "%.*f %s", value != (double)(uint64_t)value, value,
             names[unit]);
    return out;
}

struct short_text units_count(int64_t count)
{
    struct short_text out = {{0}};
    char digits[24];
    int length = snprintf(digits, sizeof(digits), "%" PRId64, count), at = 0;
    for (int i = 0; i < length; i++) {
        if (i > (count < 0) && (length - i) % 3 == 0)
            out.text[at++] = ',';
        out.text[at++] = digits[i];
    }
    return out;
}

struct short_text units_time(int64_t unix_ns)
{
    struct short_text out;
    struct tm fields;
    localtime_r(&(time_t){unix_ns / SECOND}, &fields);
    strftime(out.text, sizeof(out.text), "%F %T", &fields);
    return out;
}
