#include "unit/support.h"

#include "base/name.h"
#include "base/text.h"

static const char method[] =
    "store::Index<std::pair<int, long> >::merge(std::vector<int> const&) const [clone .isra.0]";

static void assert_shortened(const char *name, size_t width, const char *wanted)
{
    AUTO_FREE char *shorter = name_shorten(name, width);
    assert_string_equal(shorter, wanted);
}

TEST(the_least_telling_parts_go_first)
{
    assert_shortened(method, strlen(method), method);
    assert_shortened(method, 70,
                     "store::Index<std::pair<int, long> >::merge(..) const [clone .isra.0]");
    assert_shortened(method, 50, "store::Index<..>::merge(..) const [clone .isra.0]");
    assert_shortened(method, 30, "store::Index::merge");
    assert_shortened(method, 14, "..Index::merge");
    assert_shortened(method, 13, "..merge");
    assert_shortened("a_function_with_a_long_name", 14, "a_fu..ong_name");
}

TEST(signs_of_operators_are_no_brackets)
{
    assert_shortened("std::operator><char, long>(int, int)", 22, "std::operator><..>(..)");
    assert_shortened("std::operator<< <char>(int, int)", 24, "std::operator<< <..>(..)");
    assert_shortened("std::operator<< <char>(int, int)", 20, "std::operator<<");
    assert_shortened("Less<int>::operator()(int, int)", 24, "Less<..>::operator()(..)");
    assert_shortened("Ptr<long>::operator->() const", 20, "Ptr::operator->");
    assert_shortened("(anonymous namespace)::f(int, int)", 30, "(anonymous namespace)::f(..)");
    assert_shortened("<Vec<u8, Global> as Drop>::drop", 25, "<Vec<..> as Drop>::drop");
}

TEST(any_name_fits_any_width_and_is_found_again)
{
    static const char *const parts[] = {"<",  ">",    "(",    ")",      "::",    "operator",
                                        "é€", " ",    "->",   " const", "[abi:", ".cold",
                                        "]",  "word", "中文", "e\u0301"};
    random_seed(1);
    for (int round = 0; round < 5000; round++) {
        AUTO_BUFFER name = {0};
        for (uint64_t count = random_below(16); count; count--)
            buffer_add_text(&name, parts[random_below(LENGTH(parts))]);
        size_t width = random_below(30);
        AUTO_FREE char *shorter = name_shorten(buffer_text(&name), width);
        assert_true(text_width(shorter) <= width);
        assert_true(text_is_clean(shorter));
        if (width > 1 && name_fit(shorter, buffer_text(&name)) < FIT_BARE)
            fail_msg("'%s' does not find '%s'", shorter, buffer_text(&name));
    }
}

TEST(clones_lose_only_what_the_compiler_added)
{
    static const char *const cases[][2] = {{"f.constprop.0.isra.1", "f"},
                                           {"f.cold", "f"},
                                           {"f.part.3.cold", "f"},
                                           {"f.llvm.12345", "f"},
                                           {"f(int) [clone .cold]", "f(int)"},
                                           {"main.part.Run", "main.part.Run"},
                                           {"libz.so.1+0x10", "libz.so.1+0x10"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *plain = name_without_clone(cases[i][0]);
        assert_string_equal(plain, cases[i][1]);
    }
}

TEST(typed_names_fit_by_degrees)
{
    assert_int_equal(name_fit(method, method), FIT_EXACT);
    assert_int_equal(name_fit("store::Index::merge", method), FIT_BARE);
    assert_int_equal(name_fit("store::Index<std::pair<int, long> >::merge", method), FIT_BARE);
    assert_int_equal(name_fit("name", "name[abi:cxx11](int) &&"), FIT_BARE);
    assert_int_equal(name_fit("*Index*", method), FIT_GLOB);
    assert_int_equal(name_fit("merge", method), FIT_LAST_PART);
    assert_int_equal(name_fit("Index::merge", method), FIT_LAST_PART);
    assert_int_equal(name_fit("draw(int)", "shapes::draw(int)"), FIT_LAST_PART);
    assert_int_equal(name_fit("Run", "main.Run"), FIT_LAST_PART);
    assert_int_equal(name_fit("erge", method), FIT_NONE);
    assert_int_equal(name_fit("Index", method), FIT_NONE);
    assert_int_equal(name_fit("", method), FIT_NONE);
}

TEST(a_tag_is_the_same_everywhere)
{
    /* Fleets and diffs compare names from other hosts and other releases. */
    AUTO_FREE char *name = name_abridge("f(int) [clone .cold]", NULL);
    assert_string_equal(name, "f(int) [#f54a0cd3cd87] [clone .cold]");
}

TEST(long_names_keep_what_fits_of_their_arguments)
{
    AUTO_FREE char *whole = mem_printf("Map<Key<%0*d>, int>::find(long) const", NAME_LONGEST, 0),
                   *name = name_bound(whole), *narrow = name_shorten(name, 40);
    assert_true(text_starts(name, "Map<Key<..>, int>::find(long) const [#"));
    assert_true(text_starts(narrow, "Map<..>::find(..) const [#"));
    assert_int_equal(name_fit("Map::find", name), FIT_BARE);
    assert_int_equal(name_fit(narrow, name), FIT_BARE);
    assert_int_equal(name_fit("Map<..>::find(..) const [#000000000000]", name), FIT_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_least_telling_parts_go_first),
        cmocka_unit_test(signs_of_operators_are_no_brackets),
        cmocka_unit_test(any_name_fits_any_width_and_is_found_again),
        cmocka_unit_test(clones_lose_only_what_the_compiler_added),
        cmocka_unit_test(typed_names_fit_by_degrees),
        cmocka_unit_test(a_tag_is_the_same_everywhere),
        cmocka_unit_test(long_names_keep_what_fits_of_their_arguments),
    };
    return cmocka_run_group_tests_name("name", tests, NULL, NULL);
}
