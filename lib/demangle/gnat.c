#include "demangle/gnat.h"

#include <elf.h>
#include <libiberty/demangle.h>

#include "base/scope.h"
#include "base/text.h"

/* In front of a subprogram that is a unit by itself, such as the main one. */
static const char subprogram_prefix[] = "_ada_";

/* Of the outermost unit's name, within the first `length` bytes. */
static uint64_t unit_hash(const char *name, size_t length)
{
    const char *end = memmem(name, length, "__", 2);
    return intern_hash(name, end ? (size_t)(end - name) : length);
}

static void note_file(struct gnat_units *units, const char *path)
{
    const char *name = text_basename(path);
    if (text_ends(name, ".adb") || text_ends(name, ".ads"))
        map_put(&units->certain, unit_hash(name, strcspn(name, "-.")), 0, 1);
}

void gnat_note_symbol(struct gnat_units *units, const char *name, int type)
{
    if (type == STT_FILE) {
        note_file(units, name);
    } else if (text_starts(name, "__gnat_")) {
        units->has_runtime = true;
    } else if (text_starts(name, subprogram_prefix)) {
        name += strlen(subprogram_prefix);
        map_put(&units->likely, unit_hash(name, strlen(name)), 0, 1);
    } else if (type == STT_OBJECT && *name != '_' && text_ends(name, "_E")) {
        /* A package's elaboration counter. */
        map_put(&units->likely, unit_hash(name, strlen(name) - strlen("_E")), 0, 1);
    }
}

/* libiberty leaves room for one suffix that grows, such as SO for 'Output, and overruns on more. */
static bool has_few_suffixes(const char *symbol)
{
    const char *first = strpbrk(symbol, "SD");
    return !first || !strpbrk(first + 1, "SD");
}

char *gnat_demangle(const struct gnat_units *units, const char *symbol)
{
    if (!units || (!units->certain.count && !units->has_runtime))
        return NULL;
    const char *name =
        symbol + (text_starts(symbol, subprogram_prefix) ? strlen(subprogram_prefix) : 0);
    uint64_t unit = unit_hash(name, strlen(name));
    bool is_ada = map_get(&units->certain, unit, 0) ||
                  (units->has_runtime && map_get(&units->likely, unit, 0));
    if (!is_ada || !has_few_suffixes(symbol))
        return NULL;
    AUTO_FREE char *decoded = ada_demangle(symbol, DMGL_GNAT);
    return *decoded == '<' ? NULL : TAKE(decoded); /* as it marks what it cannot decode */
}

void gnat_units_free(struct gnat_units *units)
{
    map_free(&units->certain);
    map_free(&units->likely);
    units->has_runtime = false;
}
