#include "query/system_calls.h"

#include "query/marks.h"
#include "query/rows.h"

struct call {
    uint32_t name;
    uint64_t total, errors;
    VEC(uint64_t) lengths;
};

struct calls {
    struct profile profile;
    VEC(struct call) list;
};

static void calls_release(struct calls *calls)
{
    profile_release(&calls->profile);
    vec_each(call, &calls->list)
        vec_free(&call->lengths);
    vec_free(&calls->list);
}

static int compare_lengths(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int compare_totals(const void *a, const void *b)
{
    const struct call *first = a, *second = b;
    return COMPARE(second->total, first->total) ?: COMPARE(first->name, second->name);
}

static void add_up(struct calls *calls)
{
    struct profile *profile = &calls->profile;
    AUTO_MAP numbers = {0};
    vec_each(entry, &profile->entries) {
        uint32_t name = marks_system_call(profile, entry->node);
        if (!map_get(&numbers, name, 0)) {
            vec_add(&calls->list, {name});
            map_put(&numbers, name, 0, calls->list.len);
        }
        struct call *call = &calls->list.at[map_get(&numbers, name, 0) - 1];
        call->total += entry->weight;
        call->errors += marks_find(profile, entry->node, SCHEMA_MARK_OF_ERROR) ? entry->samples : 0;
        /* Several only if they ended in the same nanosecond. */
        for (uint64_t i = 0; i < MAX(MIN(entry->samples, UINT16_MAX), 1); i++)
            vec_add(&call->lengths, entry->weight / MAX(entry->samples, 1));
    }
    vec_each(call, &calls->list)
        vec_sort(&call->lengths, compare_lengths);
    vec_sort(&calls->list, compare_totals);
}

/* The shortest length that so many percent do not exceed. */
static int64_t percentile(const struct call *call, size_t percent)
{
    return (int64_t)call->lengths.at[howmany(call->lengths.len * percent, 100) - 1];
}

int system_calls_serve(const struct query *query, const Pmcd__Report *request)
{
    CLEANUP(calls_release) struct calls calls = {{.step_ns = 1}};
    struct profile *profile = &calls.profile;
    Pmcd__Filter filter = PMCD__FILTER__INIT;
    filter = *(request->filter ?: &filter);
    filter.event = *filter.event ? filter.event : SCHEMA_SYSCALL;
    TRY(profile_load(profile, query, &filter, PROFILE_STACKS));
    if (!selection_is_of(&profile->selection, SCHEMA_SYSCALL))
        return fail(query->error, EINVAL,
                    "only the event syscall has system calls" CURE "leave the event out");
    add_up(&calls);
    profile->summary.rows = calls.list.len;
    TRY(profile_send_summary(profile));
    AUTO_ROWS table;
    TRY(rows_begin(&table, query,
                   "name module self total samples errors median_ns p99_ns worst_ns"));
    for (size_t i = 0; i < MIN(calls.list.len, request->limit ?: SIZE_MAX); i++) {
        const struct call *call = &calls.list.at[i];
        rows_add_text(&table, profile_text_or_null(profile, call->name) ?: "[none]");
        rows_add_text(&table, NULL);
        rows_add_integer(&table, (int64_t)call->total);
        rows_add_integer(&table, (int64_t)call->total);
        rows_add_integer(&table, (int64_t)call->lengths.len);
        rows_add_integer(&table, (int64_t)call->errors);
        rows_add_integer(&table, percentile(call, 50));
        rows_add_integer(&table, percentile(call, 99));
        rows_add_integer(&table, percentile(call, 100));
        TRY(rows_end_row(&table));
    }
    return rows_end(&table);
}
