#include "unit/support.h"

#include "base/clock.h"
#include "config/config.h"

static struct config parsed(const char *text)
{
    struct config config = config_defaults();
    struct error error;
    if (config_parse("conf", text, strlen(text), &config, &error) < 0)
        fail_msg("'%s' was refused: %s", text, ERROR_TEXT(&error));
    return config;
}

static char *printed(const struct config *config)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    config_print(config, stream);
    fclose(stream);
    return text;
}

TEST(one_setting_has_many_spellings)
{
    static const char *const cases[] = {"max_size=3G",
                                        "MAX_SIZE = 3 gib\r\n",
                                        "\xef\xbb\xbfmax_size = 3G",
                                        "# old Mac\rmax_size = 3G\r",
                                        "max_age = 1d\n\t  Max-Size\t=\t3072 M  \n",
                                        "[Any heading]\nmax size: 3Gi",
                                        "max_size\u00a0=\u00a03\u00a0GiB",
                                        "; note\nmax_size = 3G # was 2G",
                                        "max_size = \"3 GiB\" ; was 2G",
                                        "max_size = '3221225472'",
                                        "max_size = 1G\nmax_size = 3G"};
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_int_equal(parsed(cases[i]).retention.max_bytes, UINT64_C(3) << 30);
}

TEST(values_mean_what_people_mean)
{
    assert_int_equal(parsed("max_size = Unlimited").retention.max_bytes, 0);
    assert_int_equal(parsed("max_age = never").retention.max_age_ns, 0);
    assert_int_equal(parsed("max_age = 2 Weeks").retention.max_age_ns, 14 * DAY);
    assert_int_equal(parsed("max_age = 1d 12h").retention.max_age_ns, 36 * HOUR);
    assert_true(parsed("min_free = 2.5 %").retention.min_free.percent == 2.5);
    struct headroom by_size = parsed("min_free = 1G").retention.min_free;
    assert_true(by_size.bytes == 1 << 30 && by_size.percent == 0);
    assert_true(parsed("allow_users = On").allow_users);
    assert_false(parsed("allow_users = yes\nallow_users = FALSE").allow_users);
    assert_int_equal(parsed("store_arguments = None").arguments, ARGUMENTS_NONE);
    assert_string_equal(parsed("database = /a#b;c d # note").database, "/a#b;c d");
    assert_string_equal(parsed("database = '/a #b'").database, "/a #b");
}

static void assert_refused(const char *line, size_t size, const char *words)
{
    AUTO_BUFFER text = {0};
    buffer_add_text(&text, "user_threads = 1\r\n\r\n");
    buffer_add(&text, line, size);
    buffer_add_text(&text, "\nanother mistake\n");
    struct config config = config_defaults();
    struct error error;
    assert_int_equal(config_parse("conf", text.at, text.len, &config, &error), -EINVAL);
    assert_contains(ERROR_TEXT(&error), "conf:3: ");
    assert_contains(ERROR_TEXT(&error), words);
    assert_int_equal(config.user_threads, config_defaults().user_threads);
}

TEST(the_first_mistake_is_named_and_nothing_changes)
{
    static const char *const cases[][2] = {{"maxage = 1d", "the nearest is 'max_age'"},
                                           {"max_age = 7", "needs a unit"},
                                           {"max_age = 3M", "minutes or months"},
                                           {"max_age =", "has no value"},
                                           {"max_age 7d", "KEY = VALUE"},
                                           {"[retention", "KEY = VALUE"},
                                           {"max_size = 500", "add a unit"},
                                           {"max_size = 1,5G", "wants a size"},
                                           {"min_free = 5", "add a unit"},
                                           {"min_free = 100%", "from 0% to 99%"},
                                           {"min_free = nan%", "from 0% to 99%"},
                                           {"allow_users = y es", "yes or no"},
                                           {"user_recordings = 0", "from 1 to 32"},
                                           {"store_arguments = some", "commands, all or none"},
                                           {"database = pmc.db", "starts with /"},
                                           {"database = /\x1b[2J", "printable"},
                                           {"group = no such group", "there is no group"},
                                           {"group = 4294967296", "there is no group"}};
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_refused(cases[i][0], strlen(cases[i][0]), cases[i][1]);
    static const char with_nul[] = "max_size = 5G\0B";
    assert_refused(with_nul, sizeof(with_nul) - 1, "is not text");
}

TEST(a_long_line_is_never_cut)
{
    AUTO_FREE char *path = mem_printf("database = /%04000d", 1),
                   *too_long = mem_printf("database = /%09000d", 1),
                   *socket = mem_printf("socket = /%0200d", 1),
                   *comment = mem_printf("#%9000s allow_users = yes", "");
    assert_int_equal(strlen(parsed(path).database), 4001);
    assert_refused(too_long, strlen(too_long), "too long");
    assert_refused(socket, strlen(socket), "less than 108 bytes");
    assert_false(parsed(comment).allow_users);
}

TEST(any_path_that_is_read_is_printed_to_read_the_same)
{
    random_seed(1);
    size_t accepted = 0;
    for (int round = 0; round < 3000; round++) {
        AUTO_BUFFER line = {0};
        buffer_printf(&line, "database = %s/", (const char *[]){"", "'", "\""}[random_below(3)]);
        for (uint64_t left = random_below(7); left; left--)
            buffer_add(&line, &"a #;'\"="[random_below(7)], 1);
        struct config config = config_defaults();
        struct error error;
        if (config_parse("conf", line.at, line.len, &config, &error) < 0)
            continue;
        accepted++;
        AUTO_FREE char *text = printed(&config);
        assert_string_equal(parsed(text).database, config.database);
    }
    assert_true(accepted > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_setting_has_many_spellings),
        cmocka_unit_test(values_mean_what_people_mean),
        cmocka_unit_test(the_first_mistake_is_named_and_nothing_changes),
        cmocka_unit_test(a_long_line_is_never_cut),
        cmocka_unit_test(any_path_that_is_read_is_printed_to_read_the_same),
    };
    return cmocka_run_group_tests_name("config", tests, NULL, NULL);
}
