#include "query/sums.h"

#include "db/scan.h"

static int take_row(void *context, sqlite3_value **columns)
{
    enum { NODE, TASK, CUT, SAMPLES, WEIGHT };
    struct sum_reader *reader = context;
    struct profile *profile = reader->profile;
    struct sum_dictionary *dictionary = &reader->dictionaries[reader->step->level];
    uint64_t task = sqlite3_value_int64(columns[TASK]) - UINT64_C(1),
             cut = sqlite3_value_int64(columns[CUT]);
    if (task >= dictionary->tasks.len || cut >= CUT_KINDS)
        return sum_dictionary_damaged(profile);
    struct entry entry = {reader->step->since_ns, sqlite3_value_int64(columns[SAMPLES]),
                          .task = dictionary->tasks.at[task], .cut = cut};
    if (!profile->selection.tasks.at[entry.task].matches)
        return 0;
    entry.weight = sqlite3_value_type(columns[WEIGHT]) == SQLITE_NULL
                       ? entry.samples * profile->selection.period
                       : (uint64_t)sqlite3_value_int64(columns[WEIGHT]);
    if (profile->detail & PROFILE_STACKS) {
        const struct sum_node *node =
            sum_dictionary_node(dictionary, profile, sqlite3_value_int64(columns[NODE]));
        if (!node)
            return sum_dictionary_damaged(profile);
        entry.node = node->node;
        profile->summary.folded_weight += node->is_folded ? entry.weight : 0;
    }
    return profile_add(profile, entry);
}

int sum_reader_add(struct sum_reader *reader, const struct sum_step *step)
{
    struct profile *profile = reader->profile;
    const struct query *query = profile->selection.query;
    TRY(sum_dictionary_load(&reader->dictionaries[step->level], profile, step));
    if (!reader->rows)
        TRY(scan_prepare(query->db,
                         "SELECT each_row(node_id, task_id, cut, samples, weight) FROM sum_row"
                         " WHERE step_id = ? AND channel_id = ? AND node_id BETWEEN ? AND ?",
                         &reader->rows, query->error));
    bool wants_stacks = profile->detail & PROFILE_STACKS;
    reader->step = step;
    return scan_run(reader->rows,
                    DB_VALUES(db_integer(step->id), db_integer(profile->selection.channel_id),
                              db_integer(wants_stacks), db_integer(wants_stacks ? INT64_MAX : 0)),
                    take_row, reader, query->error);
}

void sum_reader_release(struct sum_reader *reader)
{
    for (int level = 0; level < SUM_LEVELS; level++)
        sum_dictionary_release(&reader->dictionaries[level]);
    sqlite3_finalize(TAKE(reader->rows));
}
