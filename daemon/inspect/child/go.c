#include "inspect/child/go.h"

enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };

/*
 * These move to the thread's own stack. Under the first two, the thread may have gone on to another
 * goroutine than the one that called them.
 */
static enum rule_kind kind_of_switch(const char *name)
{
    if (strcmp(name, "runtime.mcall") == 0 || strcmp(name, "runtime.morestack") == 0)
        return RULE_OUTERMOST;
    return strcmp(name, "runtime.systemstack") == 0  ? RULE_SWITCH_OR_END
           : strcmp(name, "runtime.asmcgocall") == 0 ? RULE_SWITCH
                                                     : RULE_NONE;
}

/* The way from C into Go changes stacks too, but has a frame of the same size on both. */
static bool loses_its_frame(const struct go_function *function)
{
    return (function->flags & FLAG_WRITES_SP) && strcmp(function->name, "runtime.cgocallback") != 0;
}

uint64_t go_rule(const struct go_table *table, uint64_t address, struct rule_draft *draft)
{
    struct go_function function;
    /* C that Go's own linker took in has a name there, and nothing else. */
    if (!go_function_at(table, address, &function) || !function.sp_table)
        return 0;
    enum rule_kind kind =
        function.flags & FLAG_TOP_FRAME ? RULE_OUTERMOST : kind_of_switch(function.name);
    rule_draft_begin(draft, kind, 0, 0);
    if (kind != RULE_NONE || loses_its_frame(&function))
        return function.end;

    uint64_t end;
    int32_t size = go_value_at(table, &function, function.sp_table, address, &end);
    if (size >= 0 && size < INT32_MAX / 2) {
        bool call_pushes = ARCH_RETURN == ARCH_PC;
        rule_draft_begin(draft, RULE_STEPS, ARCH_SP, size + 8 * call_pushes);
        if (call_pushes || size)
            rule_draft_save(draft, ARCH_RETURN, call_pushes ? -8 : -size);
    }
    return end;
}

static struct place place_at(const struct go_table *table, const struct go_function *function,
                             uint64_t address, const char *name, uint32_t start_line)
{
    int32_t file = go_value_at(table, function, function->file_table, address, NULL);
    int32_t line = go_value_at(table, function, function->line_table, address, NULL);
    return (struct place){.function = name,
                          .file = go_file_name(table, function, file),
                          .line = MAX(line, 0),
                          .start_line = start_line};
}

size_t go_places(const struct go_table *table, uint64_t address,
                 struct place places[STACK_MAX_INLINED])
{
    struct go_function function;
    if (!go_function_at(table, address, &function))
        return 0;
    size_t count = 0;
    for (int32_t index;
         (index = go_value_at(table, &function, function.inline_table, address, NULL)) >= 0;) {
        struct go_inlined_call call;
        /* The line alone would be one of another function. */
        if (!go_inlined_call(table, &function, index, &call))
            return 0;
        /* As with DWARF, too deep a chain loses its innermost functions. */
        if (count == STACK_MAX_INLINED - 1)
            memmove(places, places + 1, --count * sizeof(*places));
        places[count++] = place_at(table, &function, address, call.name, call.start_line);
        address = call.site;
    }
    places[count++] = place_at(table, &function, address, function.name, function.start_line);
    return count;
}
