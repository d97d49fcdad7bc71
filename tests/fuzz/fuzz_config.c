/* pmcd.conf: as any bytes at all, and as lines that are nearly right. */
#include <grp.h>

#include "config/config.h"
#include "fuzz/support.h"

/* In libc's place, so that made-up names never reach the machine's directory service. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __wrap_getgrnam_r(const char *name, struct group *entry, char *room, size_t size,
                      struct group **found);
int __wrap_getgrnam_r(const char *name, struct group *entry, char *room, size_t size,
                      struct group **found)
{
    (void)room, (void)size;
    *entry = (struct group){0};
    *found = strcmp(name, "root") == 0 ? entry : NULL;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static char *printed(const struct config *config)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    config_print(config, stream);
    fclose(stream);
    return text;
}

/* Returns the settings as they are printed, or NULL if the text is refused. */
static char *check(const struct buffer *text)
{
    AUTO_FREE char *exact = exact_copy(text);
    struct config config = config_defaults(), again = config_defaults();
    struct error error;
    AUTO_FREE char *before = printed(&config);
    int result = config_parse("file", exact, text->len, &config, &error);
    AUTO_FREE char *after = printed(&config);
    if (result < 0) {
        require(strncmp(ERROR_TEXT(&error), "file:", 5) == 0 &&
                strtol(ERROR_TEXT(&error) + 5, NULL, 10) > 0);
        require(strcmp(before, after) == 0);
        return NULL;
    }
    require(config.retention.max_age_ns >= 0 && config.query_ns >= 0);
    require(config.retention.min_free.percent >= 0 && config.retention.min_free.percent < 100);

    require(config_parse("file", after, strlen(after), &again, &error) == 0);
    AUTO_FREE char *reprinted = printed(&again);
    require(strcmp(after, reprinted) == 0);
    return TAKE(after);
}

#define PICK(in, words) words[choose(in, LENGTH(words))]

static void add_line(struct cursor *in, struct buffer *line)
{
    static const char *const keys[] = {
        "socket",         "database",     "max_age",     "MAX-SIZE",        "min_free",
        "group",          "user_size",    "allow_users", "store_arguments", "user_recordings",
        "user_frequency", "user_threads", "query_time",  "query_memory",    "[heading]"};
    static const char *const words[] = {"",     "d",   " h",       "ms",  "s",         "G",  " GiB",
                                        "MB",   "%",   ".5",       "e9",  "unlimited", "no", "Yes",
                                        "root", "all", "commands", "/a/", "\"",        " # "};
    buffer_printf(line, "%s = ", PICK(in, keys));
    for (unsigned parts = 1 + choose(in, 3); parts; parts--)
        if (choose(in, 2))
            buffer_printf(line, "%llu", (unsigned long long)choose_number(in, 256));
        else
            buffer_add_text(line, PICK(in, words));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER raw = {0}, plain = {0}, windows = {0};
    buffer_add(&raw, data, size);
    free(check(&raw));

    struct cursor in = cursor_over(data, size);
    buffer_add_text(&windows, "\xef\xbb\xbf");
    for (unsigned lines = 1 + choose(&in, 3); lines; lines--) {
        AUTO_BUFFER line = {0};
        add_line(&in, &line);
        buffer_printf(&plain, "%s\n", line.at);
        buffer_printf(&windows, "%s\r\n", line.at);
    }
    AUTO_FREE char *one = check(&plain), *other = check(&windows);
    require(one && other ? strcmp(one, other) == 0 : one == other);
    if (damage(&in, &plain))
        free(check(&plain));
    return 0;
}
