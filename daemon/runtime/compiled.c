#include "runtime/compiled.h"

#include "base/map.h"
#include "model/arch.h"
#include "runtime/app_code.h"

static const struct frame_rule unknown_rule = {FRAME_DISTANCE_UNKNOWN};

void compiled_add_rule(struct compiled_code *code, uint32_t offset, struct frame_rule rule)
{
    if (code->rules.len && vec_last(&code->rules)->offset >= offset)
        code->rules.len--;
    if (code->rules.len == COMPILED_MAX_ROWS)
        vec_last(&code->rules)->rule = unknown_rule;
    else if (!code->rules.len || memcmp(&vec_last(&code->rules)->rule, &rule, sizeof(rule)) != 0)
        vec_add(&code->rules, {offset, rule});
}

void compiled_add_row(struct compiled_code *code, uint32_t offset, uint32_t scope)
{
    if (code->rows.len && vec_last(&code->rows)->offset >= offset)
        code->rows.len--;
    if (code->rows.len == COMPILED_MAX_ROWS)
        vec_last(&code->rows)->scope = 0;
    else if (!code->rows.len || vec_last(&code->rows)->scope != scope)
        vec_add(&code->rows, {offset, scope});
}

uint32_t compiled_add_scope(struct compiled_code *code, struct map *known,
                            struct compiled_scope scope)
{
    uint64_t place = (uint64_t)scope.caller << 32 | scope.position;
    uint32_t number = map_get(known, scope.code, place);
    if (number || code->scopes.len == COMPILED_MAX_SCOPES)
        return number;
    vec_add(&code->scopes, scope);
    map_put(known, scope.code, place, code->scopes.len);
    return code->scopes.len;
}

struct frame_rule compiled_rule_at(const struct compiled_code *code, uint64_t address)
{
    size_t begun = vec_count_while(&code->rules, row, row->offset <= address - code->header.start);
    return begun ? code->rules.at[begun - 1].rule : unknown_rule;
}

uint32_t compiled_scope_at(const struct compiled_code *code, uint64_t address)
{
    size_t begun = vec_count_while(&code->rows, row, row->offset <= address - code->header.start);
    return (begun ? code->rows.at[begun - 1].scope : 0) ?: code->scopes.len > 0;
}

#define WRITE_TABLE(reply, table)                    \
    (buffer_add_value(reply, uint32_t, (table).len), \
     buffer_add(reply, (table).at, (table).len * sizeof(*(table).at)))

void compiled_write(const struct compiled_code *code, struct buffer *reply)
{
    buffer_add(reply, &code->header, sizeof(code->header));
    buffer_add_string(reply, buffer_text(&code->name));
    WRITE_TABLE(reply, code->rules);
    WRITE_TABLE(reply, code->rows);
    WRITE_TABLE(reply, code->scopes);
}

static void *read_table(struct cursor *reply, size_t most, size_t size, size_t *count)
{
    size_t claimed = cursor_u32(reply);
    const void *items = cursor_take_array(reply, claimed <= most ? claimed : UINT64_MAX, size);
    *count = items ? claimed : 0;
    return *count ? mem_copy(items, *count * size) : NULL;
}

#define READ_TABLE(reply, table, most) \
    ((table).at = read_table(reply, most, sizeof(*(table).at), &(table).len))

void compiled_read(struct cursor *reply, struct compiled_code *code)
{
    cursor_copy(reply, &code->header, sizeof(code->header));
    const char *name = cursor_string(reply);
    if (*name)
        buffer_add_text(&code->name, name);
    READ_TABLE(reply, code->rules, COMPILED_MAX_ROWS);
    READ_TABLE(reply, code->rows, COMPILED_MAX_ROWS);
    READ_TABLE(reply, code->scopes, COMPILED_MAX_SCOPES);

    reply->failed |= code->header.end <= code->header.start ||
                     code->header.end - code->header.start > COMPILED_LARGEST ||
                     code->name.len > APP_LONGEST_NAME;
    vec_each(row, &code->rules)
        reply->failed |= MAX(MAX(row->rule.pc_register, row->rule.sp_register),
                             row->rule.base_register) > ARCH_REGISTERS;
    vec_each(row, &code->rows)
        reply->failed |= code->scopes.len && row->scope > code->scopes.len;
    for (size_t i = 0; i < code->scopes.len; i++)
        reply->failed |= code->scopes.at[i].caller > i;
}

size_t compiled_bytes(const struct compiled_code *code)
{
    return sizeof(*code) + code->name.len + code->rules.len * sizeof(*code->rules.at) +
           code->rows.len * sizeof(*code->rows.at) + code->scopes.len * sizeof(*code->scopes.at);
}

void compiled_release(struct compiled_code *code)
{
    buffer_free(&code->name);
    vec_free(&code->rules);
    vec_free(&code->rows);
    vec_free(&code->scopes);
}
