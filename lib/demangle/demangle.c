#include "demangle/demangle.h"

#include <ctype.h>
#include <setjmp.h>

#include "base/name.h"
#include "base/scope.h"
#include "base/text.h"
#include "demangle/languages.h"

enum { CACHED_NAMES = 256, LONGEST_UNCACHED = 128 };

struct output {
    struct buffer text;
    jmp_buf stop;
};

static void add_output(const char *piece, size_t size, void *context)
{
    struct output *output = context;
    buffer_add(&output->text, piece, size);
    /* The printers cannot be told to stop, but they keep their state on the stack. */
    if (output->text.len > DEMANGLE_MOST_BYTES)
        longjmp(output->stop, 1);
}

static bool run_printer(demangle_printer *print, const void *input, int options,
                        struct output *output)
{
    if (setjmp(output->stop))
        return false;
    return print(input, options, add_output, output);
}

char *demangle_print(demangle_printer *print, const void *input, int options, bool *is_too_long)
{
    struct output output = {0};
    bool is_done = run_printer(print, input, options, &output);
    *is_too_long = output.text.len > DEMANGLE_MOST_BYTES;
    if (!is_done)
        buffer_free(&output.text);
    return output.text.at;
}

char *demangle_abridge(const char *name, const char *symbol)
{
    AUTO_FREE char *plain = mem_strndup(symbol, strcspn(symbol, "."));
    return name ? name_abridge(name, plain) : NULL;
}

static char *decode(const char *symbol, const struct gnat_units *units)
{
    if (strlen(symbol) > DEMANGLE_LONGEST_SYMBOL)
        return NULL;
    /* Rust's older symbols are also valid C++. */
    char *name = demangle_rust(symbol) ?: demangle_cxx(symbol) ?: demangle_jvm(symbol);
    if (name)
        return name;
    /* The other demanglers know nothing of gcc's clones. */
    AUTO_FREE char *plain = name_without_clone(symbol);
    AUTO_FREE char *original =
        demangle_dlang(plain) ?: demangle_ocaml(plain) ?: gnat_demangle(units, plain);
    const char *clone = symbol + strlen(plain);
    return original && *clone ? mem_printf("%s [clone %s]", original, clone) : TAKE(original);
}

static char *decode_bounded(const char *symbol, const struct gnat_units *units)
{
    /* Some linkers and assemblers put one of these in front. */
    int lead = (*symbol == '.' || *symbol == '$') && symbol[1] == '_';
    AUTO_FREE char *name = decode(symbol + lead, units);
    AUTO_FREE char *led = name && lead ? mem_printf("%c%s", *symbol, name) : NULL;
    return name_bound(led ?: name && *name ? name : symbol);
}

bool demangle_is_mangled(const char *symbol)
{
    return text_starts(symbol, "_Z") || text_starts(symbol, "_R") ||
           (text_starts(symbol, "_D") && isdigit((unsigned char)symbol[2]));
}

char *demangle_name(const char *name, const struct gnat_units *units)
{
    /* A long one can take milliseconds, and is asked for again with each address in its code. */
    static struct {
        char *symbol, *name;
    } cache[CACHED_NAMES];
    size_t length = strlen(name);
    if (length <= LONGEST_UNCACHED || length > DEMANGLE_LONGEST_SYMBOL ||
        !demangle_is_mangled(name))
        return decode_bounded(name, units);
    __auto_type slot = &cache[intern_hash(name, length) % CACHED_NAMES];
    if (!text_equal(slot->symbol, name)) {
        free(slot->symbol);
        free(slot->name);
        slot->symbol = mem_strdup(name);
        slot->name = decode_bounded(name, NULL);
    }
    return mem_strdup(slot->name);
}

char *demangle_symbol(const char *symbol, const struct gnat_units *units)
{
    const char *version = *symbol ? strchr(symbol + 1, '@') : NULL;
    AUTO_FREE char *plain = version ? mem_strndup(symbol, version - symbol) : NULL;
    return demangle_name(plain ?: symbol, units);
}
