#include "query/thread_stacks.h"

#include "query/marks.h"
#include "query/rows.h"

struct member {
    size_t peers; /* with the same stack, itself included */
    const struct entry *entry;
    int32_t first_tid, tid;
};

static int compare_members(const void *a, const void *b)
{
    const struct member *first = a, *second = b;
    return COMPARE(second->peers, first->peers) ?: COMPARE(first->first_tid, second->first_tid) ?: COMPARE(first->tid, second->tid);
}

static int send_thread(struct rows_writer *table, const struct profile *profile, int64_t number,
                       const struct entry *entry)
{
    enum { OF_FRAMES = 6 };
    const struct selection *selection = &profile->selection;
    const struct selected_task *task = &selection->tasks.at[entry->task];
    const struct location *mark = marks_find(profile, entry->node, SCHEMA_MARK_OF_STATE);
    const char *state = mark ? profile_text(profile, mark->function) : "[]";
    AUTO_FREE char *plain = mem_strndup(state + 1, MAX(strlen(state), 2) - 2);
    rows_add_integer(table, number);
    rows_add_integer(table, selection->processes.at[task->process].pid);
    rows_add_integer(table, task->tid);
    rows_add_text(table, profile_text(profile, task->comm));
    rows_add_text(table, plain);
    rows_add_integer(table, entry->cut != CUT_NONE);
    for (int i = 0; i < OF_FRAMES; i++)
        rows_add_text(table, NULL);
    return rows_end_row(table);
}

static int send_frames(struct rows_writer *table, const struct profile *profile, int64_t number,
                       uint32_t node)
{
    enum { OF_THREADS = 5 };
    for (; node; node = profile->nodes.at[node].parent) {
        const struct location *location = profile_location(profile, node);
        if (marks_is_mark(profile, node))
            continue;
        rows_add_integer(table, number);
        for (int i = 0; i < OF_THREADS; i++)
            rows_add_text(table, NULL);
        rows_add_text(table, profile_text(profile, location->function));
        rows_add_text(table, profile_text(profile, location->module));
        rows_add_text(table, profile_text_or_null(profile, location->source));
        rows_add_optional(table, location->line, location->line);
        rows_add_text(table, language_name(location->language));
        rows_add_integer(table, location->in_kernel);
        TRY(rows_end_row(table));
    }
    return 0;
}

int thread_stacks_serve(const struct query *query, const Pmcd__Filter *filter)
{
    AUTO_PROFILE profile = {0};
    Pmcd__Filter own = *filter;
    own.event = SCHEMA_STACKS;
    TRY(profile_load(&profile, query, &own, PROFILE_STACKS | PROFILE_LINES | PROFILE_TASKS));
    size_t count = profile.entries.len;
    AUTO_FREE struct member *members = mem_zeroed(count + 1, sizeof(*members));
    AUTO_MAP peers = {0}, first_tids = {0};
    for (size_t i = 0; i < count; i++) {
        const struct entry *entry = members[i].entry = &profile.entries.at[i];
        uint64_t tid =
            (uint32_t)(members[i].tid = profile.selection.tasks.at[entry->task].tid) + UINT64_C(1);
        map_put(&peers, entry->node, entry->cut, map_get(&peers, entry->node, entry->cut) + 1);
        map_put(&first_tids, entry->node, entry->cut,
                MIN(map_get(&first_tids, entry->node, entry->cut) ?: tid, tid));
    }
    for (struct member *member = members; member < members + count; member++) {
        member->peers = map_get(&peers, member->entry->node, member->entry->cut);
        member->first_tid = (int32_t)map_get(&first_tids, member->entry->node, member->entry->cut);
    }
    qsort(members, count, sizeof(*members), compare_members);

    TRY(profile_send_summary(&profile));
    AUTO_ROWS table;
    TRY(rows_begin(&table, query,
                   "stack pid tid comm state truncated function module file line language kernel"));
    int64_t number = 0;
    for (size_t i = 0; members[i].entry; i++) {
        const struct entry *entry = members[i].entry, *next = members[i + 1].entry;
        TRY(send_thread(&table, &profile, number, entry));
        if (!next || next->node != entry->node || next->cut != entry->cut)
            TRY(send_frames(&table, &profile, number++, entry->node));
    }
    return rows_end(&table);
}
