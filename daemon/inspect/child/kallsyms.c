#include "inspect/child/kallsyms.h"

#include <unistd.h>

#include "base/cursor.h"
#include "base/error.h"
#include "base/scope.h"
#include "base/text.h"
#include "demangle/demangle.h"
#include "inspect/answer.h"

enum { LARGEST_FILE = 256 << 20, PIECE = 16 << 10, LONGEST_FUNCTION = 128 << 10 };

static uint32_t add_string(struct kallsyms *table, struct cursor text)
{
    size_t offset = table->strings.len;
    char *copy = buffer_extend(&table->strings, text.left + 1);
    *(char *)mempcpy(copy, text.at, text.left) = '\0';
    return offset;
}

static void add_line(struct kallsyms *table, struct cursor line)
{
    uint64_t address = cursor_number(&line, 16);
    cursor_skip_blanks(&line);
    int type = cursor_u8(&line) | 0x20;
    cursor_skip_blanks(&line);
    struct cursor name = cursor_until(&line, '\t'), prefix = name;
    if (line.failed || !address)
        return;
    /* Padding in front of functions is never executed. */
    if (cursor_accept(&prefix, "__pfx_") || cursor_accept(&prefix, "$"))
        return;
    /* Data ends the code before it. So do BPF programs, which the daemon names by their ranges. */
    struct cursor owner = line;
    bool is_end = (type != 't' && type != 'w') || cursor_accept(&prefix, "_etext") ||
                  cursor_accept(&prefix, "_einittext") || cursor_accept(&owner, "[bpf]");
    const struct kernel_symbol *last = table->symbols.len ? vec_last(&table->symbols) : NULL;
    if (is_end && last && !last->name && !line.left && last->address <= address)
        return;
    /* Of several names the kernel lists the best first; but see prefer_64_bits in kernel_names.c.
     */
    if (last && last->address == address &&
        (is_end || (last->name && !text_starts(table->strings.at + last->name, "__ia32_sys_"))))
        return;
    uint32_t same_owner = last && last->owner &&
                                  line.left == strlen(table->strings.at + last->owner) &&
                                  memcmp(line.at, table->strings.at + last->owner, line.left) == 0
                              ? last->owner
                              : 0;
    vec_add(&table->symbols, {address, is_end ? 0 : add_string(table, name), 0});
    if (line.left && !is_end)
        vec_last(&table->symbols)->owner = same_owner ?: add_string(table, line);
}

static int compare_symbols(const void *a, const void *b)
{
    const struct kernel_symbol *first = a, *second = b;
    return COMPARE(first->address, second->address) ?: COMPARE(first->name, second->name);
}

/* A piece at a time, since the pages for all of it would cost more than parsing it does. */
static int read_lines(struct kallsyms *table, int fd)
{
    char text[PIECE];
    for (size_t kept = 0, total = 0; total < LARGEST_FILE;) {
        ssize_t got = read(fd, text + kept, sizeof(text) - kept);
        if (got <= 0)
            return got < 0 ? negative_errno() : 0;
        total += got;
        kept += got;
        const char *last = memrchr(text, '\n', kept);
        size_t whole = last ? (size_t)(last + 1 - text) : 0;
        for (struct cursor in = cursor_over(text, whole); in.left;)
            add_line(table, cursor_until(&in, '\n'));
        memmove(text, text + whole, kept -= whole);
    }
    return -EFBIG;
}

static int load(struct kallsyms *table, int fd)
{
    table->symbols.len = table->strings.len = 0;
    buffer_add_value(&table->strings, char, 0);
    int result = read_lines(table, fd);
    /* Without modules they are in order already. */
    size_t sorted = 1;
    while (sorted < table->symbols.len &&
           compare_symbols(&table->symbols.at[sorted - 1], &table->symbols.at[sorted]) <= 0)
        sorted++;
    if (sorted < table->symbols.len)
        vec_sort(&table->symbols, compare_symbols);
    return result;
}

int kallsyms_answer(struct kallsyms *table, const struct inspect_request *request, int fd,
                    const uint64_t *addresses, struct buffer *reply)
{
    if (request->serial > table->serial && request->count) {
        table->serial = 0; /* if it fails half way, the next request tries again */
        TRY(load(table, fd));
        table->serial = request->newest_serial;
    }
    buffer_add_string(reply, NULL);
    for (size_t i = 0; i < request->count; i++) {
        size_t after = vec_count_while(&table->symbols, symbol, symbol->address <= addresses[i]);
        struct kernel_symbol found =
            after ? table->symbols.at[after - 1] : (struct kernel_symbol){0};
        if (addresses[i] - found.address > LONGEST_FUNCTION)
            found = (struct kernel_symbol){0};
        answer_address(reply, found.address, table->strings.at + found.owner, 1);
        AUTO_FREE char *name = demangle_name(table->strings.at + found.name, NULL); /* for Rust */
        answer_function(reply, name, NULL, 0, 0);
    }
    return 0;
}
