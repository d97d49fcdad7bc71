#include "fleet/pins.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"
#include "fleet/refusal.h"
#include "fleet/rowbinary.h"

static const int64_t longest_wait = 15 * SECOND; /* the question costs the server nothing */

enum { READS = 1 << PIN_READING, WRITES = 1 << PIN_WRITING };

static const struct pin {
    const char *name, *value;
    unsigned uses;
} all[] = {
    {"skip_unavailable_shards", "0", READS | WRITES},
    {"run_query_in_background", "0", READS | WRITES},
    {"wait_for_async_insert", "1", WRITES},
    {"insert_shard_id", "0", WRITES},
    {"distributed_group_by_no_merge", "0", READS},
    {"aggregate_functions_null_for_empty", "0", READS},
    {"use_query_cache", "0", READS},
    {"limit", "0", READS},
    {"distinct_overflow_mode", "throw", READS},
    {"group_by_overflow_mode", "throw", READS},
    {"read_overflow_mode", "throw", READS},
    {"read_overflow_mode_leaf", "throw", READS},
    {"result_overflow_mode", "throw", READS},
    {"set_overflow_mode", "throw", READS},
    {"sort_overflow_mode", "throw", READS},
    {"timeout_overflow_mode", "throw", READS},
    {"timeout_overflow_mode_leaf", "throw", READS},
    {"transfer_overflow_mode", "throw", READS},
};

static int take_text(void *context, struct cursor *row)
{
    struct buffer *out = context;
    row->failed |= out->len > 0; /* there is only one row */
    struct cursor text = rowbinary_text(row);
    text_add_clean(out, text.at, text.left);
    return 0;
}

/* `values` is ",name=value,name=value". Returns a new string, or NULL. */
static char *value_of(const struct buffer *values, const char *name)
{
    AUTO_FREE char *before = mem_printf(",%s=", name);
    const char *at = strstr(buffer_text(values), before);
    return at ? mem_strndup(at + strlen(before), strcspn(at + strlen(before), ",")) : NULL;
}

/* In one row, so that no limit on rows can hide any. */
static int read_values(struct http *http, const struct address *address, const char *url,
                       struct buffer *values, struct error *error)
{
    AUTO_BUFFER sql = {0};
    buffer_add_text(&sql, "SELECT arrayStringConcat(groupArray(concat(',', name, '=', value))) "
                          "FROM system.settings WHERE name IN ('readonly'");
    for (const struct pin *pin = all; pin < all + LENGTH(all); pin++)
        buffer_printf(&sql, ", '%s'", pin->name);
    buffer_add_text(&sql, ") FORMAT RowBinary");
    int64_t timeout_ns = MIN(longest_wait, address->timeout_ns);
    TRY(http_post(http,
                  &(struct http_request){url, sql.at, sql.len, .timeout_ns = timeout_ns,
                                         .is_first = true, take_text, values},
                  error));
    AUTO_FREE char *readonly = value_of(values, "readonly");
    return readonly ? 0 : refusal_explain_other_server(address, error);
}

static bool is_unsafe(const struct buffer *values, const struct pin *pin)
{
    AUTO_FREE char *value = value_of(values, pin->name);
    return value && strcmp(value, pin->value) != 0;
}

int pins_negotiate(struct pins *pins, struct http *http, const struct address *address,
                   const char *url, struct error *error)
{
    AUTO_BUFFER values = {0};
    TRY(read_values(http, address, url, &values, error));
    AUTO_FREE char *readonly = value_of(&values, "readonly");
    for (const struct pin *pin = all; pin < all + LENGTH(all); pin++) {
        AUTO_FREE char *value = value_of(&values, pin->name);
        if (!value)
            continue;
        AUTO_FREE char *parameter = mem_printf("&%s=%s", pin->name, pin->value);
        bool can_set = strcmp(readonly, "1") != 0, is_safe = !is_unsafe(&values, pin);
        if (!is_safe) {
            /* A constraint may forbid the change, and a proxy may leave it out. */
            AUTO_BUFFER changed = {0};
            AUTO_FREE char *with_pin = mem_printf("%s%s", url, parameter);
            int result = read_values(http, address, with_pin, &changed, error);
            if (result != -EACCES)
                TRY(result);
            can_set = is_safe = result == 0 && !is_unsafe(&changed, pin);
        }
        if (can_set)
            buffer_add_text(&pins->parameters, parameter);
        for (enum pin_use use = 0; use < PIN_USES && !is_safe; use++)
            if (pin->uses & 1U << use)
                buffer_printf(&pins->unsafe[use], "%s%s = %s", pins->unsafe[use].len ? ", " : "",
                              pin->name, value);
    }
    return 0;
}

void pins_release(struct pins *pins)
{
    buffer_free(&pins->parameters);
    for (enum pin_use use = 0; use < PIN_USES; use++)
        buffer_free(&pins->unsafe[use]);
}
