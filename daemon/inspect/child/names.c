#include "inspect/child/names.h"

#include "base/path.h"
#include "base/scope.h"
#include "demangle/demangle.h"
#include "inspect/answer.h"

static char *name_stub(struct binary *binary, uint64_t entry)
{
    const struct plt_target *target = plt_target(&binary->plt, binary->file, entry);
    const char *name = target ? target->name : NULL;
    if (target && !name) {
        const struct symbol *resolver = binary_symbol(binary, target->resolver);
        name = resolver && resolver->address == target->resolver ? resolver->name : NULL;
    }
    AUTO_FREE char *plain = name ? demangle_symbol(name, &binary->symbols.gnat) : NULL;
    return plain ? mem_printf("%s@plt", plain) : NULL;
}

/* Returns the function's name or NULL, and sets `start` where anything tells it. */
static char *name_function(struct binary *binary, uint64_t address, uint64_t *start)
{
    if (plt_entry(&binary->plt, address, start))
        return name_stub(binary, *start);
    const struct symbol *symbol = binary_symbol(binary, address);
    if (symbol) {
        *start = symbol->address;
        return demangle_symbol(symbol->name, &binary->symbols.gnat);
    }
    struct go_function function;
    if (go_function_at(&binary->go, address, &function)) {
        *start = function.start;
        return mem_strdup(function.name);
    }
    const struct fde *fde = fde_table_before(binary_fdes(binary), address);
    if (fde && address < fde->end)
        *start = fde->start;
    return NULL;
}

static void answer_place(const struct binary *binary, const struct place *place, const char *name,
                         struct buffer *reply)
{
    AUTO_FREE char *from_dwarf =
        !name && place->function ? demangle_symbol(place->function, &binary->symbols.gnat) : NULL;
    bool is_relative =
        place->file && place->file[0] != '/' && place->directory && place->directory[0] == '/';
    AUTO_FREE char *joined =
        is_relative ? mem_printf("%s/%s", place->directory, place->file) : NULL;
    AUTO_FREE char *source = path_escape(joined ?: place->file);
    answer_function(reply, name ?: from_dwarf, source, place->line, place->start_line);
}

static void answer_one(struct binary *binary, uint64_t offset, struct buffer *reply)
{
    uint64_t address;
    AUTO_FREE char *name = NULL;
    struct place places[STACK_MAX_INLINED];
    size_t count = 0;
    if (elf_file_address_of(binary->file, offset, &address)) {
        uint64_t start = address;
        name = name_function(binary, address, &start);
        elf_file_offset_of(binary->file, start, &offset);
        count = binary_places(binary, address, places) ?: go_places(&binary->go, address, places);
    }
    /* Inlined functions whose names are in a missing supplement are left out, with their lines. */
    size_t first = 0;
    for (size_t i = 0; i + 1 < count; i++)
        first = places[i].function ? first : i + 1;
    if (!count)
        places[count++] = (struct place){0};
    answer_address(reply, offset, NULL, count - first);
    for (size_t i = first; i < count; i++)
        answer_place(binary, &places[i], i + 1 == count && !places[i].is_folded ? name : NULL,
                     reply);
}

void names_answer(struct binary *binary, const uint64_t *offsets, size_t count,
                  struct buffer *reply)
{
    buffer_add_string(reply, binary->file->build_id);
    for (size_t i = 0; i < count; i++)
        answer_one(binary, offsets[i], reply);
}
