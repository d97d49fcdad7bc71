#include "config/config.h"

#include <grp.h>
#include <iconv.h>
#include <ini.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "config/value.h"
#include "format/schema.h"
#include "wire/wire.h"

enum { LARGEST_FILE = 1 << 20, MIB = 1 << 20, LONGEST_LINE = PATH_MAX + 256 };
static const char usual_group[] = "pmcd";

#define AT(field) offsetof(struct config, field)
static const struct setting settings[] = {
    {"socket", &value_path, AT(socket), 0, sizeof(((struct sockaddr_un *)0)->sun_path)},
    {"database", &value_path, AT(database), 0, PATH_MAX},
    {"max_age", &value_duration, AT(retention.max_age_ns)},
    {"history_age", &value_duration, AT(retention.history_age_ns)},
    {"max_size", &value_size, AT(retention.max_bytes), 4000000},
    {"min_free", &value_headroom, AT(retention.min_free), 1000},
    {"store_arguments", &value_arguments, AT(arguments)},
    {"runtime_frames", &value_switch, AT(runtime_frames)},
    {"group", &value_name, AT(group), 0, LOGIN_NAME_MAX},
    {"allow_users", &value_switch, AT(allow_users)},
    {"user_recordings", &value_number, AT(user_recordings), 1, 32},
    {"user_frequency", &value_number, AT(user_frequency), 1, 100000},
    {"user_threads", &value_number, AT(user_threads), 1, 65536},
    {"user_size", &value_size, AT(user_bytes), 16000},
    {"query_time", &value_duration, AT(query_ns)},
    {"query_memory", &value_size, AT(query_bytes), 4000000},
};

struct config config_defaults(void)
{
    struct config config = {.socket = WIRE_DEFAULT_SOCKET,
                            .database = SCHEMA_DEFAULT_PATH,
                            .gid = CONFIG_NO_GROUP,
                            .retention = {7 * DAY, UINT64_C(2048) * MIB, {.percent = 5}, 90 * DAY},
                            .runtime_frames = true,
                            .user_recordings = 4,
                            .user_frequency = 4000,
                            .user_threads = 1024,
                            .user_bytes = UINT64_C(64) * MIB,
                            .query_ns = MINUTE,
                            .query_bytes = UINT64_C(256) * MIB};
    text_copy(config.group, sizeof(config.group), usual_group);
    return config;
}

static gid_t find_group(const char *name)
{
    struct cursor in = cursor_over(name, strlen(name));
    uint64_t number = cursor_number(&in, 10);
    if (!in.failed && !in.left)
        return MIN(number, CONFIG_NO_GROUP);
    enum { ROOM = 1 << 20 }; /* for its members */
    AUTO_FREE char *room = mem_alloc(ROOM);
    struct group entry, *found = NULL;
    return getgrnam_r(name, &entry, room, ROOM, &found) == 0 && found ? found->gr_gid
                                                                      : CONFIG_NO_GROUP;
}

struct parsing {
    const char *name;
    struct cursor text;
    int line, bad_line;
    int set_on[LENGTH(settings)];
    struct config config;
    struct error error;
};

/* For inih, which would cut a long line, and take an indented one for a continuation. */
static char *read_line(char *line, int room, void *argument)
{
    struct parsing *parsing = argument;
    struct cursor *text = &parsing->text;
    if (!text->left || parsing->bad_line)
        return NULL;
    parsing->line++;
    int length = 0;
    bool is_whole = true;
    while (text->left && !cursor_accept(text, "\r\n") && !cursor_accept(text, "\n") &&
           !cursor_accept(text, "\r")) {
        if (cursor_accept(text, "\xef\xbb\xbf")) /* a byte order mark */
            continue;
        char byte = cursor_accept(text, "\xc2\xa0") ? ' ' : (char)cursor_u8(text);
        is_whole &= byte && length < room - 1;
        if (is_whole && (length || (byte != ' ' && byte != '\t')))
            line[length++] = byte;
    }
    line[length] = '\0';
    if (is_whole || *line == '#' || *line == ';')
        return line;
    parsing->bad_line = parsing->line;
    error_set(&parsing->error, -EINVAL,
              "the line is too long, or is not text" CURE "write KEY = VALUE");
    return NULL;
}

/* Without its quotes, and without a comment after it. */
static char *bare_value(const char *value)
{
    const char *close = *value && strchr("\"'", *value) ? strchr(value + 1, *value) : NULL;
    if (close && strchr("#;", close[1 + strspn(close + 1, " \t")]))
        return mem_strndup(value + 1, close - value - 1);
    size_t length = 0;
    for (size_t i = 0; value[i]; i++) {
        if (strchr("#;", value[i]) && length < i)
            break;
        length = strchr(" \t", value[i]) ? length : i + 1;
    }
    return mem_strndup(value, length);
}

static int apply(struct parsing *parsing, const char *typed, const char *value, struct error *error)
{
    AUTO_FREE char *key = mem_strdup(typed), *text = bare_value(value);
    for (char *joint = key; (joint = strpbrk(joint, "- "));)
        *joint = '_';
    const struct setting *nearest = settings;
    for (const struct setting *setting = settings; setting < settings + LENGTH(settings); setting++)
        if (text_distance(key, setting->key) < text_distance(key, nearest->key))
            nearest = setting;
    if (!text_is_near(key, nearest->key))
        return fail(error, EINVAL, "there is no setting '%.80s'" CURE "'man pmcd.conf' lists them",
                    typed);
    if (strcasecmp(key, nearest->key) != 0)
        return fail(error, EINVAL, "there is no setting '%.80s'" CURE "the nearest is '%s'", typed,
                    nearest->key);
    if (!*text)
        return fail(error, EINVAL, "%s has no value" CURE "give one, or remove the line",
                    nearest->key);
    TRY(nearest->kind->parse(nearest, text, (char *)&parsing->config + nearest->offset, error));
    if (nearest->offset == AT(group) && strcmp(text, usual_group) != 0 &&
        find_group(text) == CONFIG_NO_GROUP)
        return fail(error, EINVAL, "there is no group '%s'" CURE "create it, or name another",
                    text);

    int *set_on = &parsing->set_on[nearest - settings];
    if (*set_on)
        log_line("%s:%d: this %s replaces the one on line %d", parsing->name, parsing->line,
                 nearest->key, *set_on);
    *set_on = parsing->line;
    return 0;
}

static int take_setting(void *argument, const char *heading, const char *key, const char *value)
{
    (void)heading; /* they are for the reader */
    struct parsing *parsing = argument;
    if (apply(parsing, key, value, &parsing->error) < 0)
        parsing->bad_line = parsing->line;
    return !parsing->bad_line;
}

/* Some editors save UTF-16, always with a mark in front. Returns false if it is something else. */
static bool decode_utf16(const char *text, size_t size, struct buffer *out)
{
    if (size < 2 || (memcmp(text, "\xff\xfe", 2) != 0 && memcmp(text, "\xfe\xff", 2) != 0))
        return false;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return false;
    size_t room = 2 * size;
    char *from = (char *)text, *to = buffer_extend(out, room);
    bool is_good = iconv(converter, &from, &size, &to, &room) != (size_t)-1;
    iconv_close(converter);
    buffer_truncate(out, out->len - room);
    return is_good;
}

static bool is_set(const struct parsing *parsing, size_t offset)
{
    size_t index = 0;
    while (settings[index].offset != offset)
        index++;
    return parsing->set_on[index];
}

int config_parse(const char *name, const char *text, size_t size, struct config *config,
                 struct error *error)
{
    AUTO_BUFFER decoded = {0};
    struct parsing parsing = {name,
                              decode_utf16(text, size, &decoded)
                                  ? cursor_over(decoded.at, decoded.len)
                                  : cursor_over(text, size),
                              .config = *config};
    ini_max_line = LONGEST_LINE;
    ini_allow_inline_comments = false; /* it would not spare those within quotes */
    int line = ini_parse_stream(read_line, &parsing, take_setting, &parsing);
    if (line && line != parsing.bad_line)
        return fail(error, EINVAL,
                    "%s:%d: this is not a setting" CURE
                    "write KEY = VALUE, or start a comment with #",
                    name, line);
    if (parsing.bad_line) {
        *error = parsing.error;
        return error_prefix(error, "%s:%d: ", name, parsing.bad_line);
    }
    /* Who says how long data may be kept means all of it. */
    if (is_set(&parsing, AT(retention.max_age_ns)) &&
        !is_set(&parsing, AT(retention.history_age_ns)))
        parsing.config.retention.history_age_ns = parsing.config.retention.max_age_ns;
    *config = parsing.config;
    return 0;
}

int config_load(const char *path, struct config *config, struct error *error)
{
    const char *name = path ?: CONFIG_DEFAULT_PATH;
    AUTO_BUFFER text = {0};
    int result = file_read(AT_FDCWD, name, LARGEST_FILE, &text);
    if (result < 0 && (path || result != -ENOENT))
        return fail(error, -result,
                    "cannot read %s (%s)" CURE "name a file of settings with --config", name,
                    strerror(-result));
    struct config loaded = config_defaults();
    TRY(config_parse(name, buffer_text(&text), text.len, &loaded, error));
    loaded.gid = find_group(loaded.group);
    *config = loaded;
    return 0;
}

void config_print(const struct config *config, FILE *stream)
{
    for (const struct setting *setting = settings; setting < settings + LENGTH(settings);
         setting++) {
        AUTO_BUFFER value = {0};
        setting->kind->print((const char *)config + setting->offset, &value);
        fprintf(stream, "%s = %s\n", setting->key, value.at);
    }
}
