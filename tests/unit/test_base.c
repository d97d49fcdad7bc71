#include "unit/support.h"

#include <locale.h>
#include <wchar.h>

#include "base/intern.h"
#include "base/late.h"
#include "base/path.h"
#include "base/text.h"

TEST(map_agrees_with_an_array)
{
    /* Small maps make probe sequences wrap around the end. */
    for (uint64_t keys = 3; keys <= 768; keys *= 2) {
        uint64_t model[768] = {0};
        AUTO_MAP map = {0};
        random_seed(map_seed = keys);
        for (uint64_t step = 1; step <= 6000; step++) {
            uint64_t key = random_below(keys);
            model[key] = random_below(3) ? step : 0;
            if (model[key])
                map_put(&map, key / 4, key % 4, step);
            else
                map_remove(&map, key / 4, key % 4);
            if (step % 16)
                continue;
            size_t present = 0, visited = 0;
            for (key = 0; key < keys; key++) {
                assert_int_equal(map_get(&map, key / 4, key % 4), model[key]);
                present += model[key] != 0;
            }
            map_each(slot, &map)
                visited++;
            assert_int_equal(map.count, present);
            assert_int_equal(visited, present);
        }
    }
}

TEST(intern_keeps_numbers_and_addresses)
{
    AUTO_INTERN intern = {0};
    assert_string_equal(intern_get(&intern, 0), "");
    const char *first = intern_get(&intern, intern_text(&intern, "1"));
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t number = 1; number <= 2000; number++) {
            AUTO_FREE char *text = mem_printf("%u", number);
            assert_int_equal(intern_text(&intern, text), number);
            assert_string_equal(intern_get(&intern, number), text);
        }
    }
    assert_ptr_equal(intern_get(&intern, 1), first);
    assert_int_equal(intern_bytes(&intern, "1\0", 2), 2001);
}

TEST(intern_separates_strings_with_one_hash)
{
    /* The last word is mixed in by exclusive or, so it can cancel a difference in the first. */
    uint64_t inner[2];
    for (uint64_t i = 0; i < 2; i++) {
        unsigned __int128 mixed =
            (unsigned __int128)(map_hash(16, i) ^ map_seed) * 0x9e3779b97f4a7c15U;
        inner[i] = (uint64_t)(mixed >> 64) ^ (uint64_t)mixed;
    }
    const uint64_t a[] = {0, inner[0]}, b[] = {1, inner[1]};
    assert_int_equal(intern_hash((const char *)a, 16), intern_hash((const char *)b, 16));
    AUTO_INTERN intern = {0};
    for (int pass = 0; pass < 2; pass++) {
        assert_int_equal(intern_bytes(&intern, a, 16), 1);
        assert_int_equal(intern_bytes(&intern, b, 16), 2);
    }
}

TEST(cursor_stays_failed_and_yields_zeros)
{
    struct cursor in = cursor_over("\1\2\3\4\5", 5);
    assert_int_equal(cursor_u16(&in), 0x0201);
    assert_false(in.failed);
    assert_int_equal(cursor_u32(&in), 0);
    assert_int_equal(cursor_u8(&in), 0);
    assert_true(in.failed);

    in = cursor_over("12345678", 8);
    assert_null(cursor_take_array(&in, (UINT64_C(1) << 61) + 1, 8));
    in = cursor_over("ab\0cd", 5);
    assert_string_equal(cursor_string(&in), "ab");
    assert_string_equal(cursor_string(&in), "");
    assert_true(in.failed);
}

TEST(cursor_reads_fields_and_numbers)
{
    struct cursor in = over_text(" 12a,\tfF,,18446744073709551615");
    struct cursor field = cursor_until(&in, ',');
    assert_int_equal(cursor_number(&field, 10), 12);
    assert_false(cursor_accept(&field, "ab"));
    assert_true(cursor_accept(&field, "a"));
    field = cursor_until(&in, ',');
    assert_int_equal(cursor_number(&field, 16), 255);
    field = cursor_until(&in, ',');
    cursor_number(&field, 10);
    assert_true(field.failed);
    assert_int_equal(cursor_number(&in, 10), UINT64_MAX);
    assert_false(in.failed);

    in = over_text("18446744073709551616");
    assert_int_equal(cursor_number(&in, 10), 0);
    assert_true(in.failed);
}

TEST(cleaning_escapes_only_what_it_must)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"na\xc3\xafve \xf0\x9f\x94\xa5 \\x", "na\xc3\xafve \xf0\x9f\x94\xa5 \\x"},
        {"\x1b[2J\n\x7f", "\\x1b[2J\\x0a\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},                   /* a C1 control */
        {"\xc0\xaf", "\\xc0\\xaf"},                   /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* a surrogate */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* beyond Unicode */
        {"x\xe2\x82", "x\\xe2\\x82"},                 /* cut short, as a comm can be */
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *clean = text_clean(cases[i][0]);
        assert_string_equal(clean, cases[i][1]);
    }
    assert_null(text_clean(NULL));
    const char direction_override[] = {'\xe2', '\x80', '\xae', 0};
    assert_false(text_is_clean(direction_override));
}

TEST(cleaning_is_idempotent_and_gives_utf8)
{
    /* The C library's decoder is the independent judge. */
    require(setlocale(LC_CTYPE, "C.UTF-8"));
    random_seed(1);
    for (int round = 0; round < 20000; round++) {
        uint8_t bytes[12];
        for (size_t i = 0; i < sizeof(bytes); i++)
            bytes[i] = random_below(2) ? random_below(256) : 0x80 + random_below(64);
        AUTO_BUFFER clean = {0};
        text_add_clean(&clean, bytes, random_below(sizeof(bytes) + 1));
        AUTO_FREE char *again = text_clean(clean.at);
        assert_string_equal(again, clean.at);
        assert_int_equal(strlen(again), clean.len);

        wchar_t codes[4 * sizeof(bytes) + 1];
        size_t count = mbstowcs(codes, again, LENGTH(codes));
        assert_true(count < LENGTH(codes));
        int width = wcswidth(codes, count); /* or -1, if one is not assigned yet */
        if (width >= 0)
            assert_int_equal(width, text_width(again));
        for (size_t i = 0; i < count; i++)
            assert_true(codes[i] >= 0xa0 ? codes[i] <= 0x10ffff
                                         : codes[i] >= ' ' && codes[i] <= '~');
    }
    setlocale(LC_CTYPE, "C");
}

TEST(every_path_comes_back_from_its_text)
{
    static const char *const parts[] = {"\\",    "x",     "5c",    "ff",   "2d",   "\\x", "/", "é",
                                        "\\xc3", "\\xa9", "\\x0a", "\xff", "\xc3", "\n",  "00"};
    random_seed(1);
    for (int round = 0; round < 50000; round++) {
        AUTO_BUFFER path = {0};
        for (uint64_t count = random_below(8); count; count--)
            buffer_add_text(&path, parts[random_below(LENGTH(parts))]);
        AUTO_FREE char *text = path_escape(buffer_text(&path)), *again = path_restore(text);
        assert_true(text_is_clean(text));
        assert_string_equal(again, buffer_text(&path));
    }
}

TEST(globs_match_characters)
{
    assert_true(text_matches("caf?", "café"));
    assert_false(text_matches("caf??", "café"));
    assert_false(text_matches("caf[!é]*", "café"));
    assert_true(text_matches("caf[à-ü]", "café"));
    assert_true(text_matches("é*\\xc3", "éé\xc3"));
    assert_true(text_matches("*/a\\x2d?.slice", "/system.slice/a\\x2dé.slice"));
}

TEST(distance_counts_edits)
{
    assert_int_equal(text_distance("Cycles", "cycles"), 0);
    assert_int_equal(text_distance("cylces", "cycles"), 1);
    assert_int_equal(text_distance("kitten", "sitting"), 3);
    assert_int_equal(text_distance("", "abc"), 3);
}

TEST(an_error_keeps_its_cause_and_cure_apart)
{
    struct error error;
    errno = ENOENT;
    assert_int_equal(
        fail_as(&error, ERROR_USAGE, EINVAL, "no '%s' (%m)" CURE "try %d", "a; b" CURE "c", 7),
        -EINVAL);
    assert_string_equal(error.cause, "no 'a; b" CURE "c' (No such file or directory)");
    assert_string_equal(error.cure, "try 7");
    assert_int_equal(error_prefix(&error, "line %d: ", 3), -EINVAL);
    error_add_cure(&error, "or wait");
    assert_int_equal(error.id, ERROR_USAGE);
    assert_string_equal(error.cure, "try 7; or wait");
    assert_contains(ERROR_TEXT(&error), "line 3: no 'a");
    assert_contains(ERROR_TEXT(&error), "directory); try 7");

    /* A cause that is too long does not cost the cure. */
    error_set(&error, -EIO, "%2000s" CURE "shorten it", "name");
    assert_string_equal(error.cure, "shorten it");
    error_set(&error, -EIO, "no cure");
    assert_int_equal(error.id, ERROR_GENERAL);
    assert_string_equal(ERROR_TEXT(&error), "no cure");
}

TEST(a_late_library_is_loaded_or_its_package_is_named)
{
#define SOME(X) X(strlen) X(abs)
#define MORE(X) X(strlen) X(no_such_function)
    struct {
        SOME(LATE_POINTER)
    } libc;
    struct error error;
    assert_int_equal(LATE_LOAD(libc, SOME, "libc.so.6", "libc6", &error), 0);
    assert_int_equal(libc.strlen("four") + libc.abs(-3), 7);
    assert_int_equal(LATE_LOAD(libc, MORE, "libc.so.6", "libc6", &error), -ENOENT);
    assert_non_null(strstr(ERROR_TEXT(&error), "no_such_function"));
    assert_int_equal(LATE_LOAD(libc, SOME, "libnone.so.1", "libnone1", &error), -ENOENT);
    assert_non_null(strstr(ERROR_TEXT(&error), "install libnone1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(intern_keeps_numbers_and_addresses),
        cmocka_unit_test(intern_separates_strings_with_one_hash),
        cmocka_unit_test(cursor_stays_failed_and_yields_zeros),
        cmocka_unit_test(cursor_reads_fields_and_numbers),
        cmocka_unit_test(cleaning_escapes_only_what_it_must),
        cmocka_unit_test(cleaning_is_idempotent_and_gives_utf8),
        cmocka_unit_test(every_path_comes_back_from_its_text),
        cmocka_unit_test(globs_match_characters),
        cmocka_unit_test(distance_counts_edits),
        cmocka_unit_test(an_error_keeps_its_cause_and_cure_apart),
        cmocka_unit_test(a_late_library_is_loaded_or_its_package_is_named),
    };
    return cmocka_run_group_tests_name("base", tests, NULL, NULL);
}
