#include "unit/support.h"

#include <elf.h>
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "demangle/demangle.h"
#include "demangle/languages.h"

static void assert_decoded(const struct gnat_units *units, const char *symbol, const char *wanted)
{
    AUTO_FREE char *name = demangle_symbol(symbol, units);
    assert_string_equal(name, wanted);
}

/* The name is `wanted` and a tag. */
static void assert_abridged(const char *symbol, const char *wanted)
{
    AUTO_FREE char *name = demangle_symbol(symbol, NULL), *glob = mem_printf("%s [[]#*]", wanted);
    if (!text_matches(glob, name))
        fail_msg("'%s' is not like '%s'", name, wanted);
}

static void add_repeated(struct buffer *out, const char *text, size_t times)
{
    while (times--)
        buffer_add_text(out, text);
}

static void add_number(struct buffer *out, size_t number, const char *digits)
{
    if (number >= strlen(digits))
        add_number(out, number / strlen(digits), digits);
    buffer_add(out, &digits[number % strlen(digits)], 1);
}

#define LIBSTDCXX_SYMBOLS "nm -Dj --without-symbol-versions $(g++ -print-file-name=libstdc++.so)"

static void read_output(const char *command, struct buffer *output)
{
    FILE *pipe = popen(command, "r"); // NOLINT(cert-env33-c)
    require(pipe);
    assert_int_equal(file_read_fd(fileno(pipe), 64 << 20, output), 0);
    assert_int_equal(pclose(pipe), 0);
}

TEST(libstdcxx_reads_as_cxxfilt_has_it)
{
    AUTO_BUFFER symbols = {0};
    AUTO_BUFFER names = {0};
    read_output(LIBSTDCXX_SYMBOLS, &symbols);
    read_output(LIBSTDCXX_SYMBOLS " | c++filt --no-verbose", &names);
    size_t decoded = 0;
    for (char *left = symbols.at, *right = names.at, *symbol; (symbol = strsep(&left, "\n"));) {
        const char *theirs = strsep(&right, "\n");
        require(theirs);
        /* We leave out a template's return type. */
        AUTO_FREE char *ours = demangle_symbol(symbol, NULL), *after_type = mem_printf(" %s", ours);
        if (!text_ends(theirs, after_type))
            assert_string_equal(ours, theirs);
        decoded += strcmp(ours, symbol) != 0;
    }
    assert_true(decoded > 1000);
}

/* P<T, T> within itself. `first` is the number of the substitution that stands for P. */
static void add_cxx_pairs(struct buffer *out, size_t depth, size_t first)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    buffer_add_text(out, "1PI");
    for (size_t i = 1; i < depth; i++) {
        buffer_add_text(out, "S");
        add_number(out, first - 1, digits);
        buffer_add_text(out, "_I");
    }
    buffer_add_text(out, "iiE");
    for (size_t i = 1; i < depth; i++) {
        buffer_add_text(out, "S");
        add_number(out, first + i - 1, digits);
        buffer_add_text(out, "_E");
    }
}

TEST(cxx_that_doubles_at_each_level_is_abridged)
{
    static const char *const forms[][3] = {
        {"_ZNK3BoxI", "E4openEl", "Box<..>::open(long) const"},
        {"_ZN3Box4openE", "", "Box::open(..)"},
        {"_Z4openI", "EvRT_", "open<..>(..&)"},
        {"_ZN3Box4openEDp", "", "Box::open(..)"}, /* libiberty searches this, printing nothing */
        {"_ZZN3BoxI", "E4openEvENKUlvE_clEv", "Box<..>::open()::{lambda()#1}::operator()() const"},
    };
    for (size_t i = 0; i < LENGTH(forms); i++) {
        for (size_t depth = 12; depth < 400; depth += 1 + depth / 4) {
            AUTO_BUFFER symbol = {0};
            buffer_add_text(&symbol, forms[i][0]);
            add_cxx_pairs(&symbol, depth, 1);
            buffer_add_text(&symbol, forms[i][1]);
            assert_abridged(symbol.at, depth < 20 ? "*open*" : forms[i][2]);
        }
    }
}

TEST(clones_of_an_abridged_name_share_its_tag)
{
    for (size_t depth = 12; depth <= 40; depth += 28) {
        AUTO_BUFFER symbol = {0};
        buffer_add_text(&symbol, "_ZN3Box4openE");
        add_cxx_pairs(&symbol, depth, 1);
        AUTO_FREE char *name = demangle_symbol(symbol.at, NULL),
                       *clone = mem_printf("%s [clone .isra.0]", name);
        buffer_add_text(&symbol, ".isra.0");
        assert_decoded(NULL, symbol.at, clone);
    }
}

TEST(more_arguments_than_libiberty_prints_are_abridged)
{
    AUTO_BUFFER symbol = {0};
    buffer_add_text(&symbol, "_ZN3BoxI");
    add_repeated(&symbol, "Li7E", 5000);
    buffer_add_text(&symbol, "E4openEl");
    assert_abridged(symbol.at, "Box<..>::open(long)");
}

TEST(rust_that_doubles_at_each_level_is_abridged)
{
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    enum { DEPTH = 60 };
    AUTO_BUFFER symbol = {0};
    buffer_add_text(&symbol, "_RNvMC4mill");
    size_t first = symbol.len - strlen("_R");
    add_repeated(&symbol, "INtC4mill1P", DEPTH);
    buffer_add_text(&symbol, "hhE");
    for (size_t level = DEPTH - 1; level; level--) {
        buffer_add_text(&symbol, "B");
        add_number(&symbol, first + level * strlen("INtC4mill1P") - 1, digits);
        buffer_add_text(&symbol, "_E");
    }
    buffer_add_text(&symbol, "5grind");
    assert_abridged(symbol.at, "<mill::P<*>>::grind");
}

TEST(rust_with_countless_lifetimes_is_left_alone)
{
    static const char symbol[] = "_RNvC1a1fINvC1a1fFGzzzzzzzz_EuE";
    assert_decoded(NULL, symbol, symbol);
    assert_decoded(NULL, "_RNvC4mill10DGraph_new", "mill::DGraph_new");
    assert_decoded(NULL, "_RINvC4mill1fFG_RL0_hEuE", "mill::f::<for<'a> fn(&'a u8)>");
}

TEST(d_that_doubles_at_each_level_is_abridged)
{
    static const char level[] = "S4mill__T1PT";
    for (size_t depth = 12; depth < 100; depth += 7) {
        AUTO_BUFFER symbol = {0};
        buffer_add_text(&symbol, "_D4mill__T5QueueT");
        size_t first = symbol.len;
        add_repeated(&symbol, level, depth);
        buffer_add_text(&symbol, "iTiZ1P");
        for (size_t inner = depth - 1; inner; inner--) {
            size_t distance = symbol.len + 1 - (first + inner * strlen(level));
            buffer_add_text(&symbol, "TQ");
            if (distance >= 26)
                add_number(&symbol, distance / 26, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
            buffer_printf(&symbol, "%cZ1P", (char)('a' + distance % 26));
        }
        buffer_add_text(&symbol, "Z5grindFiZv");
        assert_abridged(symbol.at, "mill.Queue!(..).grind(..)");
    }
}

TEST(the_deepest_symbols_fit_the_stack)
{
    static const char *const forms[][3] = {
        {"_Z1f", "P", "i"},        {"_Z1fI", "J", "E"},   {"_Z1f", "1AI", "E"},
        {"_Z1f", "F", "E"},        {"_Z", "Z", "1f"},     {"_Z1fIX", "ng", "E"},
        {"_Z1f", "K", "i"},        {"_Z1f", "Dp", "i"},   {"_Z1fIiEv", "RT_1AIiE", ""},
        {"_RINvC1a1f", "R", "hE"}, {"_D1fF", "P", "iZv"}, {"_D1fF", "F", "Zv"},
        {"_D1fF", "H", "Zv"},      {"_D1fF", "B1", "Zv"}, {"_D1a", "__T1aS", ""},
        {"_D1a__T1aVi", "A1", ""}};
    for (size_t i = 0; i < LENGTH(forms); i++) {
        for (size_t times = 1; times <= 8; times *= 8) {
            AUTO_BUFFER symbol = {0};
            buffer_add_text(&symbol, forms[i][0]);
            add_repeated(&symbol, forms[i][1],
                         times * (DEMANGLE_LONGEST_SYMBOL - 20) / strlen(forms[i][1]));
            buffer_add_text(&symbol, forms[i][2]);
            assert_abridged(symbol.at, "*");
        }
    }
}

TEST(ada_needs_evidence_for_each_unit)
{
    CLEANUP(gnat_units_free) struct gnat_units units = {0};
    gnat_note_symbol(&units, "mill__stone_E", STT_OBJECT);
    assert_decoded(&units, "mill__grind", "mill__grind");
    gnat_note_symbol(&units, "__gnat_malloc", STT_FUNC);
    assert_decoded(&units, "mill__grind", "mill.grind");
    assert_decoded(&units, "mill__Oadd.cold", "mill.\"+\" [clone .cold]");
    assert_decoded(&units, "mill__aSO__bSO__cSO__dSO", "mill__aSO__bSO__cSO__dSO");
    assert_decoded(&units, "uv__run", "uv__run");
    gnat_note_symbol(&units, "src/oven-door.adb", STT_FILE);
    assert_decoded(&units, "oven__door__open", "oven.door.open");
}

TEST(other_forms)
{
    assert_decoded(NULL, "_ZN4mill5grindEi@@MILL_1.0", "mill::grind(int)");
    assert_decoded(NULL, "._ZN4mill5grindEi", ".mill::grind(int)");
    assert_decoded(NULL, "_GLOBAL__I_mill", "global constructors keyed to mill");
    assert_decoded(NULL, "Lmill/Stone;<init>()V", "mill.Stone.<init>()");
    static const char *const plain[] = {"",       "@",        "Lmill;turn(I", "Lmill;turn(Q)V",
                                        "L;f()V", "_D",       "caml_alloc",   "LazyCompile:f (a;b)",
                                        "_R",     "_ZN4mill", "_DYNAMIC",     "Lmill;turn()V now"};
    for (size_t i = 0; i < LENGTH(plain); i++)
        assert_decoded(NULL, plain[i], plain[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libstdcxx_reads_as_cxxfilt_has_it),
        cmocka_unit_test(cxx_that_doubles_at_each_level_is_abridged),
        cmocka_unit_test(clones_of_an_abridged_name_share_its_tag),
        cmocka_unit_test(more_arguments_than_libiberty_prints_are_abridged),
        cmocka_unit_test(rust_that_doubles_at_each_level_is_abridged),
        cmocka_unit_test(rust_with_countless_lifetimes_is_left_alone),
        cmocka_unit_test(d_that_doubles_at_each_level_is_abridged),
        cmocka_unit_test(the_deepest_symbols_fit_the_stack),
        cmocka_unit_test(ada_needs_evidence_for_each_unit),
        cmocka_unit_test(other_forms),
    };
    return cmocka_run_group_tests_name("demangle", tests, NULL, NULL);
}
