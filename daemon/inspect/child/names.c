#include "inspect/child/names.h"

#include "base/scope.h"
#include "inspect/child/answer.h"

static char *name_stub(struct binary *binary, uint64_t entry)
{
    const struct plt_target *target = plt_target(&binary->plt, binary->file, entry);
    const char *name = target ? target->name : NULL;
    if (target && !name) {
        const struct symbol *resolver = binary_symbol(binary, target->resolver);
        name = resolver && resolver->address == target->resolver ? resolver->name : NULL;
    }
    AUTO_FREE char *plain = name ? answer_demangle(name) : NULL;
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
        return answer_demangle(symbol->name);
    }
    const struct fde *fde = fde_table_before(binary_fdes(binary), address);
    if (fde && address < fde->end)
        *start = fde->start;
    return NULL;
}

static void answer_one(struct binary *binary, uint64_t offset, struct buffer *reply)
{
    uint64_t address;
    AUTO_FREE char *name = NULL;
    if (elf_file_address_of(binary->file, offset, &address)) {
        uint64_t start = address;
        name = name_function(binary, address, &start);
        elf_file_offset_of(binary->file, start, &offset);
    }
    answer_address(reply, offset, NULL, 1);
    answer_function(reply, name, NULL, 0);
}

void names_answer(struct binary *binary, const uint64_t *offsets, size_t count,
                  struct buffer *reply)
{
    buffer_add_string(reply, binary->file->build_id);
    for (size_t i = 0; i < count; i++)
        answer_one(binary, offsets[i], reply);
}
