#include "unit/support.h"

#include "base/clock.h"
#include "base/units.h"

static const int64_t noon = INT64_C(1894708800) * SECOND; /* 2030-01-15T12:00:00Z */
static const int64_t hour = 3600 * SECOND;

TEST(durations_are_read)
{
    const struct {
        const char *text;
        int64_t ns;
    } cases[] = {{"500ms", SECOND / 2},
                 {"30", 30 * SECOND},
                 {"1.5m", 90 * SECOND},
                 {"1h30m", hour * 3 / 2},
                 {"7d", 168 * hour},
                 {"2 MIN", 120 * SECOND},
                 {"1ns", 1}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct error error;
        int64_t ns = 0;
        assert_int_equal(units_parse_duration("-d", cases[i].text, &ns, &error), 0);
        assert_int_equal(ns, cases[i].ns);
    }
}

TEST(bad_durations_leave_the_output_alone)
{
    static const char *const cases[] = {"",
                                        "0",
                                        "-1s",
                                        "s",
                                        "5x",
                                        "1h30",
                                        "1e3",
                                        "999999999d",
                                        "18446744073709551615d",
                                        "99999999999999999999s"};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct error error;
        int64_t ns = 7;
        assert_int_equal(units_parse_duration("--duration", cases[i], &ns, &error), -EINVAL);
        assert_int_equal(ns, 7);
        assert_contains(ERROR_TEXT(&error), "--duration");
    }
}

TEST(times_are_read_in_their_zones)
{
    /* Spelled out, so that no zone files are needed. */
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    const struct {
        const char *text;
        int64_t after_noon;
    } cases[] = {
        {"now", 0},
        {"2h", -2 * hour},
        {"@1894708800.25", SECOND / 4},
        {"2030-01-15T12:00:00Z", 0},
        {"2030-01-15 12:00:01.5 UTC", SECOND * 3 / 2},
        {"2030-01-15T12:00+02", -2 * hour},
        {"2030-01-15T12:00:00+0530", -hour * 11 / 2},
        {"2030-01-15T12:00:00-03:30", hour * 7 / 2},
        {"2030-01-15 12:00", -hour},
        {"2030-01-15", -13 * hour},
        {"2030-07-15 12:00", (181 * 24 - 2) * hour}, /* summer time */
        {"13:00", 0},
        {"14:00", -23 * hour}, /* still to come today, so yesterday's */
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct error error;
        int64_t ns = 0;
        if (units_parse_time("--since", cases[i].text, noon, &ns, &error) < 0 ||
            ns != noon + cases[i].after_noon)
            fail_msg("'%s' was misread", cases[i].text);
    }
    assert_string_equal(units_time(noon).text, "2030-01-15 13:00:00");
}

static struct time_bound time_of_day_in(int64_t minutes)
{
    char text[16];
    struct tm fields;
    strftime(text, sizeof(text), "%H:%M",
             localtime_r(&(time_t){time(NULL) + 60 * minutes}, &fields));
    struct time_bound bound;
    assert_int_equal(units_parse_bound("--until", text, &bound, &(struct error){0}), 0);
    return bound;
}

TEST(a_window_of_two_times_of_day_may_be_yet_to_end)
{
    setenv("TZ", "UTC", 1);
    tzset();
    struct time_bound since = time_of_day_in(-5), ahead = time_of_day_in(10),
                      before = time_of_day_in(-10);
    units_settle_window(&since, &ahead);
    units_settle_window(&since, &before);
    assert_in_range(ahead.ns - since.ns, 15 * MINUTE, 16 * MINUTE);
    assert_true(before.ns < since.ns);
}

TEST(bad_times_are_refused)
{
    static const char *const cases[] = {"",
                                        "12",
                                        "24:00",
                                        "12:60",
                                        "@",
                                        "@99999999999999",
                                        "2030-02-30",
                                        "2030-13-01",
                                        "2030-01-15T",
                                        "2030-01-15T12:00+15",
                                        "2030-01-15T12:00+0175",
                                        "2030-01-15T12:00Zulu"};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct error error;
        int64_t ns = 7;
        if (units_parse_time("--since", cases[i], noon, &ns, &error) != -EINVAL || ns != 7)
            fail_msg("'%s' was accepted", cases[i]);
    }
}

TEST(lists_merge_and_survive_bad_input)
{
    static const char *const bad[] = {"", "1,", "5-3", "1-", "x", "9,1000001", "0-999999", "-1"};
    static const uint32_t expected[] = {0, 2, 3, 4, 5, 7};
    CLEANUP(id_list_free) id_list list = {0};
    struct error error;
    assert_int_equal(units_parse_list("-C", "7,2-4", 1000000, &list, &error), 0);
    assert_int_equal(units_parse_list("-C", "3-5 0", 1000000, &list, &error), 0);
    for (size_t i = 0; i < LENGTH(bad); i++)
        assert_int_equal(units_parse_list("-C", bad[i], 1000000, &list, &error), -EINVAL);
    assert_int_equal(list.len, LENGTH(expected));
    assert_memory_equal(list.at, expected, sizeof(expected));
}

TEST(numbers_keep_to_their_range)
{
    static const char *const bad[] = {"", "0", "11", "5x", "-5"};
    struct error error;
    uint64_t number = 0;
    assert_int_equal(units_parse_number("-n", "10", 1, 10, &number, &error), 0);
    for (size_t i = 0; i < LENGTH(bad); i++)
        assert_int_equal(units_parse_number("-n", bad[i], 1, 10, &number, &error), -EINVAL);
    assert_int_equal(number, 10);
}

TEST(sizes_are_read)
{
    const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"2G", UINT64_C(2) << 30},
                 {"2 GiB", UINT64_C(2) << 30},
                 {"2gb", 2000000000},
                 {"1.5m", 3 << 19},
                 {"1 Ti", UINT64_C(1) << 40},
                 {"12 kB", 12000},
                 {"512", 512},
                 {"512 B", 512},
                 {"512 bytes", 512}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct error error;
        uint64_t bytes = 0;
        assert_int_equal(units_parse_size("size", cases[i].text, &bytes, &error), 0);
        assert_int_equal(bytes, cases[i].bytes);
    }
}

TEST(bad_sizes_leave_the_output_alone)
{
    static const char *const cases[] = {
        "", "G", "-1G", "1,5G", "1e9", "2 GG", "2iB", "1G1M", "16777216T", "18446744073709551615T"};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct error error;
        uint64_t bytes = 7;
        assert_int_equal(units_parse_size("size", cases[i], &bytes, &error), -EINVAL);
        assert_int_equal(bytes, 7);
    }
}

TEST(quantities_are_printed)
{
    assert_string_equal(units_count(999).text, "999");
    assert_string_equal(units_count(-123456).text, "-123,456");
    assert_string_equal(units_count(INT64_MIN).text, "-9,223,372,036,854,775,808");
    assert_string_equal(units_bytes(1024).text, "1 KiB");
    assert_string_equal(units_bytes(3 << 19).text, "1.5 MiB");
    assert_string_equal(units_duration(SECOND - 1).text, "1.00s");
    assert_string_equal(units_duration(125 * SECOND).text, "2m05s");
    assert_string_equal(units_duration(hour * 5 / 2).text, "2h30m");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read),
        cmocka_unit_test(bad_durations_leave_the_output_alone),
        cmocka_unit_test(times_are_read_in_their_zones),
        cmocka_unit_test(a_window_of_two_times_of_day_may_be_yet_to_end),
        cmocka_unit_test(bad_times_are_refused),
        cmocka_unit_test(lists_merge_and_survive_bad_input),
        cmocka_unit_test(numbers_keep_to_their_range),
        cmocka_unit_test(sizes_are_read),
        cmocka_unit_test(bad_sizes_leave_the_output_alone),
        cmocka_unit_test(quantities_are_printed),
    };
    return cmocka_run_group_tests_name("units", tests, NULL, NULL);
}
